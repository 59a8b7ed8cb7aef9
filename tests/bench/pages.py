"""The time of pages with a short history and a long one."""

import random
import statistics
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from .figures import report, require, timed
from .lab import Lab
from .service import Service, running

SIZES = [1_000, 100_000]
ROUNDS = 200
WARM_UP = 20
FILTERS = ["status=open", "status=all", "status=all&node=n00007", "status=resolved&kind=high-load&cluster=main"]
# A word in every incident, a word in one, two common words, a common and a rare one, and a node.
SEARCHES = ["drained", "sn{}x", "scratch+full", "drained+sn{}x", "n00007"]
# For an incident's number: the path, and what the page must then show.
PAGES: dict[str, Callable[[int], tuple[str, str]]] = {
    "overview": lambda _: ("/", "drained: NHC"),
    "incident": lambda n: (f"/incidents/{n}", f"serial sn{n}x"),
    "list": lambda n: (f"/incidents?{FILTERS[n % len(FILTERS)]}", "/incidents/"),
    "search": lambda n: (f"/incidents?q={SEARCHES[n % len(SEARCHES)].format(n)}", "/incidents/"),
    "cluster": lambda _: ("/clusters/main?group=reason", "100 of 100 nodes"),
    "node": lambda n: (f"/clusters/main/nodes/n{n % 100 + 1:05}", "/incidents/"),
    "search_box": lambda n: (f"/search?q=sn{n}x", f"/incidents/{n}"),
    "night_shift": lambda _: ("/policies", "In the last 24 hours"),
}


def fill(service: Service, size: int) -> None:
    script = (Path(__file__).parent / "history.sql").read_text()
    # Building the text index once is much quicker than adding to it.
    name, definition = service.sql(
        "SELECT indexname, indexdef FROM pg_indexes WHERE tablename = 'search_texts' AND indexdef LIKE '%USING gin%'"
    ).split("|")
    service.sql(f"DROP INDEX {name}")
    halves = [(1, size // 2), (size // 2 + 1, size)]
    with ThreadPoolExecutor() as threads:
        settings = [f"\\set size {size}\n\\set first {first}\n\\set last {last}\n" for first, last in halves]
        list(threads.map(service.sql, [setting + script for setting in settings]))
    service.sql(f"{definition}; VACUUM ANALYZE; CHECKPOINT")


def fetch(service: Service, path: str, wanted: str) -> None:
    page = service.request("GET", path)
    require(wanted in page.replace('"/incidents/new', "").replace('"/incidents/resolve', ""), f"{path} lacks {wanted}")


def measure(lab: Lab) -> None:
    config, dice = lab.generated_cluster("main", "slurm", 100), random.Random(1)
    times: dict[tuple[str, int], list[float]] = {(page, size): [] for page in PAGES for size in SIZES}
    with running(lab, config) as short, running(lab, config) as long:
        services = dict(zip(SIZES, [short, long], strict=True))
        for size, service in services.items():
            fill(service, size)
        for _ in range(WARM_UP + ROUNDS):
            for (page, size), seconds in times.items():
                seconds.append(timed(partial(fetch, services[size], *PAGES[page](dice.randint(1, size)))))
    p95 = {key: statistics.quantiles(seconds[WARM_UP:], n=20)[-1] for key, seconds in times.items()}
    report("page_growth_100x", max(p95[page, SIZES[1]] / p95[page, SIZES[0]] for page in PAGES), "x")
    for (page, size), time in p95.items():
        report(f"page_{page}_{size}_incidents_p95", time * 1000, "ms")

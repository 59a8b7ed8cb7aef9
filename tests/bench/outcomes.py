"""Taking in ended jobs, and what a year adds to the database."""

from functools import partial

from .figures import medians, report, require
from .generated import JOBS_PER_NODE
from .lab import Lab
from .service import Service, running

NODES = 1_000
# A stand-in. The jobs have ended within the span that was asked for, in no order, and one in 21 has failed.
SACCT = f"""#!/bin/sh
while [ "$1" != -S ]; do shift; done
exec awk -v at="$(date -u -d "$2" +%s)" -v jobs="$(cat "$0.jobs")" 'BEGIN {{ for (job = 1; job <= jobs; job++)
    printf "%d|user%d|%s|%d|%d|n%05d\\n", job, job % 199, job % 21 ? "COMPLETED|0:0" : "FAILED|1:0",
        at - 60, at + job * 7 % 500, job % {NODES} + 1 }}'
"""
SCONTROL = """#!/bin/sh
[ "$2" != config ] || exec echo 'AccountingStorageType = accounting_storage/slurmdbd'
exec cat "$0.out"
"""
A_YEAR = """
INSERT INTO job_counts SELECT cluster, current_date - days, name, 100, 5 FROM nodes, generate_series(2, 366) days;
INSERT INTO node_states SELECT cluster, name, 'drained', now() - n * interval '15 days'
FROM nodes, generate_series(1, 24) n;
INSERT INTO node_health SELECT cluster, name, jsonb_build_object('counters', '{}'::jsonb, 'parts', (
    SELECT jsonb_object_agg('gpu ' || md5(name || n), jsonb_build_object('amount', 1, 'at', now()))
    FROM generate_series(1, 20) n)) FROM nodes ON CONFLICT (cluster, node) DO UPDATE SET usual = excluded.usual
"""


def take_in(lab: Lab, service: Service, jobs: int) -> float:
    """All in one sweep."""
    count = "SELECT coalesce(sum(ended), 0) FROM job_counts"
    before = int(service.sql(count))
    lab.run("generator", f"echo {jobs} >/srv/busy/sacct.jobs")
    service.sql("UPDATE accounting SET mark = (extract(epoch FROM now())::bigint - 600)::text")
    seconds = service.sweep("busy", NODES, NODES * JOBS_PER_NODE)
    require(int(service.sql(count)) - before == jobs, f"not {jobs} jobs were counted")
    return seconds


def measure(lab: Lab) -> None:
    config = lab.generated_cluster("busy", "slurm", NODES).replace("black_hole_after = 0", "black_hole_after = 20")
    for name, text in [("sacct", SACCT), ("sacct.jobs", "0"), ("scontrol", SCONTROL)]:
        lab.run("generator", f"cd /srv/busy && cat >{name} && chmod 755 {name}", text)
    with running(lab, config) as service:
        sides = {"few": partial(take_in, lab, service, 100_000), "many": partial(take_in, lab, service, 1_000_000)}
        few, many = medians(5, sides).values()
        report("outcomes_growth_10x", many / few, "x")
        report("outcomes_100000", few, "s")
        report("outcomes_1000000", many, "s")
        report("outcomes_peak_rss", service.megabytes("VmHWM"), "MB")
        size = "SELECT pg_database_size(current_database())"
        before = int(service.sql(size))
        service.sql(A_YEAR)
        report("year_growth_1000_nodes", (int(service.sql(size)) - before) / 1e6, "MB")

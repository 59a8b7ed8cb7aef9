"""Timing and printing."""

import statistics
import time
from collections.abc import Callable, Mapping


def report(name: str, value: float, unit: str) -> None:
    print(f"{name} {value:.{3 if unit == 's' else 2}f} {unit}", flush=True)


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def medians(rounds: int, sides: Mapping[str, Callable[[], float]]) -> dict[str, float]:
    """Each side returns its seconds. They take turns, so that a busy spell slows them all."""
    times: dict[str, list[float]] = {name: [] for name in sides}
    for _ in range(rounds):
        for name, side in sides.items():
            times[name].append(side())
    return {name: statistics.median(seconds) for name, seconds in times.items()}


def require(holds: bool, what: str) -> None:
    """A quick failure must not pass for a quick answer."""
    if not holds:
        raise SystemExit(f"bench: {what}")

import argparse
import tempfile
from pathlib import Path

from . import fanout, outcomes, pages, sweeps
from .lab import Lab

PARTS = {
    "fanout": fanout.measure,
    "slurm": sweeps.measure_real_slurm,
    "growth": sweeps.measure_growth,
    "outcomes": outcomes.measure,
    "pages": pages.measure,
    "idle": sweeps.measure_idle,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench")
    parser.add_argument("binary", type=Path)
    parser.add_argument("access", type=Path, help="the lab's folder of SSH files")
    parser.add_argument("parts", nargs="*", help=", ".join(PARTS))
    given = parser.parse_args()
    names = " ".join(given.parts).lower().replace(",", " ").split() or list(PARTS)
    for name in set(names) - set(PARTS):
        parser.error(f"there is no part {name}; the parts are {', '.join(PARTS)}")
    # In /tmp, because the paths of sockets must be short.
    with tempfile.TemporaryDirectory(prefix="bench-", dir="/tmp") as folder:
        Path(folder).chmod(0o755)
        lab = Lab(given.binary, given.access, Path(folder))
        for name in names:
            PARTS[name](lab)


main()

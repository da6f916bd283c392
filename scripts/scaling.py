"""Times one process against two ranks. See docs/testing.md."""

import argparse
import statistics
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from numba_darknet.training.distributed.launching import train_command
from numba_darknet.training.history import read_records

WARM_UP = 3  # iterations


def seconds_per_iteration(ranks: int, paths: list[str], iterations: int, parts: int) -> float:
    with TemporaryDirectory() as folder:
        flags = {"out": folder, "clear": True, "max_batches": WARM_UP + iterations}
        flags |= {"subdivisions": parts, "cpu": True, "threads": 1}
        done = subprocess.run(
            train_command(ranks, paths, flags), capture_output=True, text=True, check=False
        )
        if done.returncode:
            sys.exit(done.stderr)
        records = read_records(Path(folder, "metrics.csv"))[WARM_UP:]
    return statistics.median(record.seconds for record in records)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", metavar="DATA CFG [WEIGHTS]")
    parser.add_argument("--iterations", type=int, default=15)
    parser.add_argument("--subdivisions", type=int, default=2)
    arguments = parser.parse_args()
    one, two = (
        seconds_per_iteration(n, arguments.paths, arguments.iterations, arguments.subdivisions)
        for n in (1, 2)
    )
    print(f"Measured, median of {arguments.iterations} iterations, one thread for each rank:")
    print(f"1 rank {1000 * one:.1f} ms, 2 ranks {1000 * two:.1f} ms: {one / two:.2f} times")


if __name__ == "__main__":
    main()

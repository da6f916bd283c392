"""Times how long a whole `nd` process takes to refuse input over each limit, under a 2 GB cap.

Usage: python scripts/refusal_times.py
"""

import contextlib
import os
import statistics
import time
from tempfile import TemporaryDirectory

from fuzzing.oversized import CASES, prepare

RUNS = 3


def _children_seconds() -> float:
    return os.times().children_user + os.times().children_system


def main() -> None:
    print(f"{'limit':16} seconds  of them on a core")
    for name, case in CASES.items():
        with TemporaryDirectory() as folder, contextlib.chdir(folder):
            run, times = prepare(case), []
            for _ in range(RUNS):
                start, busy = time.perf_counter(), _children_seconds()
                if case.limit not in (message := run().stderr):
                    raise SystemExit(f"{name} was not refused by its limit:\n{message}")
                times.append((time.perf_counter() - start, _children_seconds() - busy))
        wall, core = map(statistics.median, zip(*times, strict=True))
        print(f"{name:16} {wall:7.2f}  {core:.2f}")


if __name__ == "__main__":
    main()

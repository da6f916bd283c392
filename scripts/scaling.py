"""Times one process against two ranks, and prints a model of many GPUs. See docs/distributed.md."""

import argparse
import statistics
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from numba_darknet.training.history import read_records
from numba_darknet.training.launching import train_command

WARM_UP = 3  # iterations

# The model's assumptions. None of them was measured.
GPUS_PER_MACHINE = 8
BYTES_PER_SECOND_WITHIN, BYTES_PER_SECOND_BETWEEN = 100e9, 12.5e9
SECONDS_PER_HOP = 10e-6
WORKLOADS = [(24, 20), (24, 100), (257, 100), (257, 500)]  # MB of gradients, ms of computing
GPU_COUNTS = 8, 16, 32, 64, 128, 256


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


def modelled_efficiency(gpus: int, megabytes: float, computing_ms: float) -> float:
    """A ring all-reduce after the backward pass, at the pace of the ring's slowest link."""
    pace = BYTES_PER_SECOND_WITHIN if gpus <= GPUS_PER_MACHINE else BYTES_PER_SECOND_BETWEEN
    exchange = 2 * (gpus - 1) * (megabytes * 1e6 / gpus / pace + SECONDS_PER_HOP)
    return computing_ms / (computing_ms + 1000 * exchange)


def print_model() -> None:
    print("A model, not a measurement: the share of its time that each GPU computes.\n")
    print("| Gradients | Computing | " + " | ".join(f"{n} GPUs" for n in GPU_COUNTS) + " |")
    print("|---" * (2 + len(GPU_COUNTS)) + "|")
    for megabytes, ms in WORKLOADS:
        shares = (f"{modelled_efficiency(gpus, megabytes, ms):.0%}" for gpus in GPU_COUNTS)
        print(f"| {megabytes} MB | {ms} ms | {' | '.join(shares)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", metavar="DATA CFG [WEIGHTS]", help="none: model only")
    parser.add_argument("--iterations", type=int, default=15)
    parser.add_argument("--subdivisions", type=int, default=2)
    arguments = parser.parse_args()
    if arguments.paths:
        one, two = (
            seconds_per_iteration(n, arguments.paths, arguments.iterations, arguments.subdivisions)
            for n in (1, 2)
        )
        print(f"Measured, median of {arguments.iterations} iterations, one thread for each rank:")
        print(f"1 rank {1000 * one:.1f} ms, 2 ranks {1000 * two:.1f} ms: {one / two:.2f} times\n")
    print_model()


if __name__ == "__main__":
    main()

"""Times `net.detect` against `forward`, and a whole `nd detect` against starting Numba.

Usage: python scripts/startup.py CFG WEIGHTS PICTURE
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import numba_darknet as nd
from numba_darknet.data.resize import fit
from numba_darknet.formats.pictures import read_picture
from numba_darknet.profiling.race.timing import Schedule, take_turns

NUMBA = [sys.executable, "-c", "import numba; numba.njit(lambda: 1)()"]
ND = [sys.executable, "-c", "from numba_darknet.cli import main; main()"]
RUNS = 7


def process_seconds(command: list[str], cache: Path) -> float:
    start = time.perf_counter()
    environment = {**os.environ, "ND_CACHE_DIR": str(cache)}
    subprocess.run(command, env=environment, check=True, capture_output=True)
    return time.perf_counter() - start


def compare_calls(cfg: Path, weights: Path, picture: Path) -> None:
    net = nd.load(cfg, weights, device="cpu")
    shape = net.input_shape
    pixels, x = read_picture(picture, shape[0]), np.empty((1, *shape), np.float32)
    fit(pixels, x[0], letterbox=False)  # untouched zeros would all be one cached page
    calls = {"detect": lambda: net.detect(pixels), "forward": lambda: net.forward(x)}
    timings = take_turns(calls, Schedule()).timings
    detect, forward = (timings[name].median_ms for name in calls)
    print(
        f"detect ({len(net.detect(pixels))} objects of {len(net.detect(pixels, nms=0))} boxes) "
        f"{detect:.2f} ms, forward {forward:.2f} ms: {detect / forward:.2f} times"
    )


def compare_processes(cfg: Path, weights: Path, picture: Path, folder: Path) -> None:
    detect = [*ND, "detect", *map(str, (cfg, weights, picture)), "--cpu", "--out", str(folder)]
    cache = folder / "cache"
    cold = process_seconds(detect, cache)
    turns = [[process_seconds(command, cache) for command in (detect, NUMBA)] for _ in range(RUNS)]
    warm, numba = (statistics.median(seconds) for seconds in zip(*turns, strict=True))
    print(f"Numba's start {numba:.2f} s")
    for name, seconds in ("warm", warm), ("empty", cold):
        print(f"nd detect, {name} cache {seconds:.2f} s: {seconds / numba:.1f} times")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in "cfg", "weights", "picture":
        parser.add_argument(name, type=Path)
    files = vars(parser.parse_args())
    compare_calls(**files)
    with TemporaryDirectory() as folder:
        compare_processes(**files, folder=Path(folder))


if __name__ == "__main__":
    main()

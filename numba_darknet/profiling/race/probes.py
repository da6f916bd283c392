"""Measurements that need a process of their own: peak memory, and a start with an empty cache."""

import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

import numba_darknet as nd
from numba_darknet.layers.plugins import load_plugins, plugin_files
from numba_darknet.profiling.race.contest import OURS, Contest
from numba_darknet.profiling.race.training import our_step, pytorch_step

T = TypeVar("T")
# The optimiser's state exists from the second step on.
STEPS = 3


def in_fresh_process(probe: Callable[..., T], *arguments: Any) -> T:
    with ProcessPoolExecutor(1, get_context("spawn"), load_plugins, (plugin_files(),)) as pool:
        return pool.submit(probe, *arguments).result()


def training_peak_mb(engine: str, contest: Contest, weights: Path, threads: int) -> float | None:
    """The most resident memory of a few steps, above that of the imports. None if unknown."""
    if engine == OURS:
        import_module("numba_darknet.training.trainer")
    else:
        import_module("numba_darknet.profiling.race.twin")
        import_module("torch._dynamo")  # its optimisers import this on first use
    before = _peak_bytes()
    step = (our_step if engine == OURS else pytorch_step)(contest, weights, threads)
    for _ in range(STEPS):
        step()
    after = _peak_bytes()
    return None if before is None or after is None else (after - before) / 1e6


def cold_start_s(race: str, contest: Contest, weights: Path, threads: int, folder: Path) -> float:
    """From the files to the first result, compiling into an empty kernel cache in `folder`."""
    os.environ["ND_CACHE_DIR"] = str(folder / "cache")
    start = time.perf_counter()
    if race == "train":
        our_step(contest, weights, threads)()
    else:
        options = {"size": contest.size, "threads": threads, **contest.arithmetic(folder)}
        net = nd.load(contest.cfg, weights, device="cpu", **options)
        net.forward(np.zeros((1, *net.engine.graph.input), np.float32))
    return time.perf_counter() - start


def _peak_bytes() -> int | None:
    if sys.platform == "darwin":
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # On Linux, getrusage would report the parent's peak, which a new process inherits.
    status = Path("/proc/self/status")
    lines = status.read_text().splitlines() if status.exists() else []
    return next((1024 * int(line.split()[1]) for line in lines if line.startswith("VmHWM:")), None)

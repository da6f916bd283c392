"""How a network's time grows with pixels and batch, and how its work splits among threads.

Usage: python scripts/growth.py CFG [--size N] [--train]
"""

import argparse
import math
from collections.abc import Callable
from pathlib import Path

import numpy as np

import numba_darknet as nd
from numba_darknet.model.model import read_graph
from numba_darknet.profiling.race.inputs import boxes, pictures
from numba_darknet.profiling.race.timing import Schedule, take_turns
from numba_darknet.profiling.race.training import GENTLE
from numba_darknet.targets.base import Launch
from numba_darknet.targets.cpu.chains import Chain
from numba_darknet.targets.cpu.machine import usable_cores
from numba_darknet.targets.cpu.program import CpuProgram
from numba_darknet.training.engine import Engine

GROWTH, SIDE_STEP, TIMED_RUNS = 10, 32, 9
MANY_THREADS = 16, 64


class Subject:
    """A forward pass, or a training step."""

    def __init__(self, cfg: Path, train: bool, side: int, batch: int, threads: int) -> None:
        keys = {"width": side, "height": side, "batch": batch, "subdivisions": 1, **GENTLE}
        graph = read_graph(cfg, keys)
        x = pictures(graph, batch)
        self.call: Callable[[], object]
        if train:
            engine = Engine(cfg, device="cpu", threads=threads, overrides=keys)
            truth = boxes(graph, batch)
            self.call, self._memory = lambda: engine.step(x, truth), engine.memory
            self.launches = [*engine.plan.mini_batch, *engine.plan.inspect, *engine.plan.update]
        else:
            net = nd.load(cfg, device="cpu", size=(side, side), batch=batch, threads=threads)
            self.call, self._memory = lambda: net.forward(x), net.engine.memory
            self.launches = net.engine.plan.forward

    def ideal_seconds(self, threads: int) -> float:
        """Its launches are timed on one core, and their items dealt out to `threads`.

        This counts idle threads and work that items repeat, but not barriers or shared bandwidth.
        """
        program = CpuProgram(self.launches, self._memory._address, 1)
        seconds = np.min([program.timed_run() for _ in range(TIMED_RUNS)], axis=0)
        total = 0.0
        for launch, taken in zip(self.launches, seconds, strict=True):
            total += taken * math.ceil(_items(launch) / threads) / _items(launch)
        return total


def _items(launch: Launch) -> int:
    return launch.chain.bands if isinstance(launch.chain, Chain) else launch.items


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cfg", type=Path)
    parser.add_argument("--size", type=int, help="the side of the input; default: the cfg's width")
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--train", action="store_true", help="time a training step")
    options = parser.parse_args()
    side, batch = options.size or read_graph(options.cfg).input.w, options.batch
    cores, larger = usable_cores(), round(side * math.sqrt(GROWTH) / SIDE_STEP) * SIDE_STEP

    def subject(side: int = side, batch: int = batch, threads: int = cores) -> Subject:
        return Subject(options.cfg, options.train, side, batch, threads)

    calls = {
        "base": subject().call,
        f"{(larger / side) ** 2:.1f} times the pixels": subject(side=larger).call,
        f"{GROWTH} times the batch": subject(batch=GROWTH * batch).call,
        f"{8 * cores} threads on {cores} cores": subject(threads=8 * cores).call,
    }
    timings = take_turns(calls, Schedule()).timings
    base = timings.pop("base").median_ms
    print(f"{side} x {side}, batch {batch}, {cores} threads: {base:.2f} ms")
    for name, timing in timings.items():
        print(f"{name}: {timing.median_ms / base:.2f} times as long")

    alone = subject(threads=1).ideal_seconds(1)
    for threads in MANY_THREADS:
        most = alone / subject(threads=threads).ideal_seconds(threads)
        print(f"the split for {threads} threads allows a speed-up of at most {most:.1f}")


if __name__ == "__main__":
    main()

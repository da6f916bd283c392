"""The scaling curve: how a network's speed grows with the threads on this machine.

Usage: python scripts/core_scaling.py CFG [WEIGHTS] [--threads 1,2,4] [--precision half]
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

import numba_darknet as nd
from numba_darknet.evaluation.validation import detect_all
from numba_darknet.profiling.race.inputs import pictures
from numba_darknet.profiling.race.machine import describe_machine
from numba_darknet.profiling.race.report import TOLERABLE_CORES_OF_OTHERS
from numba_darknet.profiling.race.timing import Schedule, take_turns
from numba_darknet.targets.cpu.machine import usable_cores
from numba_darknet.targets.cpu.topology import default_threads

PHOTO_SIZE, THRESH = (1280, 720), 0.25
PICTURES_A_THREAD, MOST_PICTURES = 16, 256
PAUSE_S = 0.05  # long enough for idle workers to fall asleep


def thread_counts() -> list[int]:
    cores = usable_cores()
    return sorted({*(1 << n for n in range(cores.bit_length())), default_threads(), cores})


def one_at_a_time(net: nd.Network, paths: list[Path]) -> list[list[nd.Detection]]:
    return net.detect(paths, THRESH)


def side_by_side(net: nd.Network, paths: list[Path]) -> list[list[nd.Detection]]:
    return [found for _, found, _ in detect_all(net, paths, None, None, THRESH)]


def _calls(net: nd.Network, paths: list[Path]) -> dict[str, Callable[[], object]]:
    calls: dict[str, Callable[[], object]] = {
        "pass": partial(net.forward, pictures(net.engine.graph, 1))
    }
    if net.engine.graph.heads:
        if side_by_side(net, paths) != one_at_a_time(net, paths):
            raise SystemExit("Pictures side by side give other detections than one at a time.")
        calls |= {way.__name__: partial(way, net, paths) for way in (one_at_a_time, side_by_side)}
    return calls


def _options(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("cfg", type=Path)
    add("weights", type=Path, nargs="?")
    add("--threads", type=lambda text: sorted({1, *map(int, text.split(","))}))
    add("--precision", default="fp32")
    add("--picture", type=Path, help="default: a made-up JPEG of 1280 x 720")
    add("--rounds", type=int, default=5)
    return parser.parse_args(argv)


def main(argv: list[str] | None = None) -> None:
    options = _options(argv)
    counts, machine = options.threads or thread_counts(), describe_machine()
    print(f"{machine.processor}, {machine.cores} processors; default: {default_threads()} threads")
    load = partial(nd.load, options.cfg, options.weights, device="cpu", precision=options.precision)
    with TemporaryDirectory() as folder:
        picture = options.picture or Path(folder, "made-up.jpg")
        if options.picture is None:
            blotches = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)
            Image.fromarray(blotches).resize(PHOTO_SIZE).save(picture)
        files = {n: [picture] * min(n * PICTURES_A_THREAD, MOST_PICTURES) for n in counts}
        calls = {
            f"{n} {name}": call
            for n in counts
            for name, call in _calls(load(threads=n), files[n]).items()
        }
        heat = take_turns(calls, Schedule(options.rounds, pause_s=PAUSE_S))

    ms = {name: timing.median_ms for name, timing in heat.timings.items()}
    print("threads  forward ms  speed-up  efficiency  files/s: one at a time  side by side")
    for n in counts:
        gain = ms["1 pass"] / ms[f"{n} pass"]
        line = f"{n:7}{ms[f'{n} pass']:12.2f}{gain:10.2f}{gain / n:12.0%}"
        for name, width in (f"{n} one_at_a_time", 24), (f"{n} side_by_side", 14):
            line += f"{1000 * len(files[n]) / ms[name]:{width}.1f}" if name in ms else ""
        print(line)
    if (busy := heat.cores_of_others or 0) > TOLERABLE_CORES_OF_OTHERS:
        print(f"Do not trust these times: other processes kept {busy:.1f} cores busy.")


if __name__ == "__main__":
    main()

"""Engines take turns in short bursts, so that a machine's changing speed meets them all alike."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from numba_darknet.profiling.race.contest import Heat, Timing
from numba_darknet.profiling.race.machine import load_meter

# A burst's first call wakes the threads and fills the caches, so it is never the only one.
LEAST_CALLS = 2


@dataclass(frozen=True)
class Schedule:
    """The pause lets one engine's spinning threads fall asleep before the next engine starts."""

    rounds: int = 8
    burst_s: float = 0.3
    pause_s: float = 0.25


def take_turns(calls: Mapping[str, Callable[[], object]], schedule: Schedule) -> Heat:
    """One round of warm-up, then the timed rounds, each of which another engine opens."""
    names = list(calls)
    seconds: dict[str, list[float]] = {name: [] for name in names}
    busy = load_meter()
    for turn in range(schedule.rounds + 1):
        for position in range(len(names)):
            name = names[(turn + position) % len(names)]
            time.sleep(schedule.pause_s)
            burst = _burst(calls[name], schedule.burst_s)
            if turn:
                seconds[name] += burst
    return Heat({name: summarise(samples) for name, samples in seconds.items()}, busy())


def summarise(seconds: list[float]) -> Timing:
    best, low, median, high = (1000 * np.percentile(seconds, [0, 25, 50, 75])).tolist()
    return Timing(best, median, (low, high), len(seconds))


def _burst(call: Callable[[], object], duration: float) -> list[float]:
    seconds: list[float] = []
    end = time.perf_counter() + duration
    while len(seconds) < LEAST_CALLS or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - start)
    return seconds

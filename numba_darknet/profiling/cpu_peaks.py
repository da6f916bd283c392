"""A processor's peak for each kind of number, and the bandwidth of its second-level cache.

All threads run short items that time themselves. An item that the system interrupts, or that
shares its core with a stranger, is merely one of the slow ones, so the quick ones give the same
peak on a busy machine as on an idle one.
"""

import time
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from numba_darknet.kernels.language import Floats, Width, Words, device, lanes, registers, unroll
from numba_darknet.kernels.records import Fixed, Record
from numba_darknet.targets.base import Launch
from numba_darknet.targets.cpu import host
from numba_darknet.targets.cpu.dots import FMA, SIDE
from numba_darknet.targets.cpu.machine import usable_cores
from numba_darknet.targets.cpu.target import CpuTarget
from numba_darknet.targets.cpu.words import (
    configure_tiles,
    dot,
    load_tile,
    multiply_tiles,
    release_tiles,
    store_tile,
    ticks,
)

# An item takes some tens of microseconds.
DOT_ROUNDS, TILE_ROUNDS, COPIED_FLOATS = 1 << 14, 1 << 11, 1 << 18
TILES, SUM_TILES = 8, 4  # of AMX
ITEMS_A_THREAD, SECONDS = 64, 0.1
# Not the very quickest: at a launch's two ends, a hyper-thread has its core to itself.
QUICK_PERCENTILE = 5


class Dotting(Record):
    instruction: str
    chains: Fixed


class Copying(Record):
    floats: int


class Probe(Record):
    """`clocks` gets the ticks at which each item starts and ends."""

    body: Callable[..., None]
    arguments: Record
    width: Width
    step: Fixed
    rounds: int
    clocks: Words


@device
def time_item(job: Probe, item: int, scratch: Floats) -> None:
    job.clocks[2 * item] = ticks()
    job.body(job, job.arguments, scratch)
    job.clocks[2 * item + 1] = ticks()


@device
def _repeat_dot(job: Probe, a: Dotting, scratch: Floats) -> None:
    """Each sum is its own factor, so that no product can be moved out of the loop."""
    c = lanes(job.width, 0)
    totals, weights = registers(c), scratch[c]
    for chain in unroll(a.chains):
        totals[chain] = scratch[lanes(job.width, (1 + chain) * job.step)]
    for _ in range(job.rounds):
        for chain in unroll(a.chains):
            totals[chain] = dot(a.instruction, totals[chain], totals[chain], weights)
    for chain in unroll(a.chains):
        scratch[lanes(job.width, (1 + chain) * job.step)] = totals[chain]


@device
def _repeat_tiles(job: Probe, a: Dotting, scratch: Floats) -> None:
    model = scratch + TILES * SIDE * SIDE
    configure_tiles(a.instruction)
    for tile in unroll(TILES):
        load_tile(a.instruction, model, tile, scratch + tile * SIDE * SIDE, SIDE)
    for _ in range(job.rounds):
        for tile in unroll(a.chains):
            multiply_tiles(a.instruction, model, tile)
    for tile in unroll(a.chains):
        store_tile(a.instruction, model, tile, scratch + tile * SIDE * SIDE, SIDE)
    release_tiles(a.instruction)


@device
def _repeat_copy(job: Probe, a: Copying, scratch: Floats) -> None:
    for turn in range(job.rounds):
        source, target = scratch + a.floats * (turn & 1), scratch + a.floats * (1 - (turn & 1))
        for first in range(0, a.floats, 4 * job.step):
            for vector in unroll(4):
                c = lanes(job.width, first + vector * job.step)
                target[c] = source[c] + 1.0


def gflops(target: CpuTarget, numbers: str) -> float:
    """With the quickest instruction that multiplies that kind of number here."""
    machine = target.machine
    offers = [offer for offer in ((FMA, 1.0), *machine.dots) if offer[0].weight == numbers]
    kind, _ = min(offers, key=lambda offer: offer[1])
    if kind.matrix:
        tiling, scratch = Dotting(kind.matrix, SUM_TILES), 2 * TILES * SIDE**2
        rate = _items_per_second(target, _repeat_tiles, tiling, TILE_ROUNDS, scratch)
        return rate * 2 * TILE_ROUNDS * SUM_TILES * SIDE**3 * kind.count / 1e9
    chains, width = machine.vector_registers * 3 // 4, machine.width.lanes
    dotting = Dotting(kind.instruction, chains)
    rate = _items_per_second(target, _repeat_dot, dotting, DOT_ROUNDS, (1 + chains) * width)
    return rate * 2 * DOT_ROUNDS * chains * width * kind.count / 1e9


def cache_gb_per_s(target: CpuTarget) -> float:
    """Read and written, between two arrays that fill half of each core's second-level cache."""
    floats = target.machine.level_2_bytes // 1024 * 64
    rounds = max(2, COPIED_FLOATS // floats)
    rate = _items_per_second(target, _repeat_copy, Copying(floats), rounds, 2 * floats)
    return rate * 8 * rounds * floats / 1e9


def _items_per_second(
    target: CpuTarget, body: Callable[..., None], arguments: Record, rounds: int, scratch: int
) -> float:
    threads, width = min(target.threads, usable_cores()), target.machine.width.lanes
    clocks = np.zeros((threads * ITEMS_A_THREAD, 2), np.int64)
    job = Probe(body, arguments, Width(width), width, rounds, Words(clocks))
    program = host.program(Launch("probe", time_item, job, len(clocks), scratch=scratch), threads)
    durations: list[NDArray[np.int64]] = []
    rates = []
    start = time.perf_counter()
    while len(durations) < 2 or time.perf_counter() < start + SECONDS:
        before = time.perf_counter()
        program.run()
        after = time.perf_counter()
        durations.append(clocks[:, 1] - clocks[:, 0])
        rates.append((clocks.max() - clocks.min()) / (after - before))
    # Whatever delays a run's start or its return only lowers this estimate of the clock's rate.
    ticks_per_second = max(rates)
    return float(threads * ticks_per_second / np.percentile(durations, QUICK_PERCENTILE))

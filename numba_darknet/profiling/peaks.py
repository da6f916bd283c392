"""What a device can do at best, measured with kernels of the same language as the layers'."""

import time
from dataclasses import dataclass

from numba_darknet.kernels.copies import as_deposit, copy
from numba_darknet.kernels.language import Buffer, Floats, Lanes, device, registers, unroll
from numba_darknet.kernels.passes import Elementwise
from numba_darknet.kernels.records import Record
from numba_darknet.kernels.tensor import Pixel, Tensor
from numba_darknet.targets.base import ALIGNMENT, Target

CHANNELS = 64
# Enough independent multiply-adds to fill a core's pipelines.
CHAINS, ROUNDS = 12, 256
ARITHMETIC_FLOATS = 1 << 17
# One pair of arrays is larger than most caches, the other as large as a typical layer.
MEMORY_FLOATS, CACHE_FLOATS = 1 << 24, 1 << 19
TRIES, LEAST_SECONDS = 5, 0.1


@dataclass(frozen=True)
class Peaks:
    gflops: float
    memory_gb_per_s: float
    cache_gb_per_s: float


class Spinning(Record):
    values: Tensor
    rounds: int


@device
def multiply_and_add(a: Spinning, pixel: Pixel, c: Lanes) -> None:
    x, chains = a.values[pixel.at, c], registers(c)
    for chain in unroll(CHAINS):
        chains[chain] = x + chain
    for _ in range(a.rounds):
        for chain in unroll(CHAINS):
            chains[chain] = chains[chain] * x + x
    for chain in unroll(CHAINS):
        x *= chains[chain]
    a.values[pixel.at, c] = x


def measure_peaks(target: Target) -> Peaks:
    values, flops = _tensor(ARITHMETIC_FLOATS), 2 * CHAINS * ROUNDS
    spinning = Elementwise(multiply_and_add, Spinning(values, ROUNDS), values.extent, effort=flops)
    gflops = ARITHMETIC_FLOATS * flops / _best_seconds(target, [spinning]) / 1e9
    return Peaks(gflops, _gb_per_s(target, MEMORY_FLOATS), _gb_per_s(target, CACHE_FLOATS))


def _tensor(floats: int) -> Tensor:
    return Tensor(1, 1, floats // CHANNELS, CHANNELS, Floats(Buffer(floats)), CHANNELS)


def _gb_per_s(target: Target, floats: int) -> float:
    # There and back, since pages that were never written are all one page of zeros.
    first, second = _tensor(floats), _tensor(floats)
    copies = [copy(first, as_deposit(second)), copy(second, as_deposit(first))]
    return 16 * floats / _best_seconds(target, copies) / 1e9


def _best_seconds(target: Target, works: list[Elementwise]) -> float:
    launches = [launch for work in works for launch in target.schedule(work).launches]
    buffers = {buffer for launch in launches for buffer in launch.buffers}
    blocks = {buffer: target.allocate(buffer.floats + ALIGNMENT) for buffer in buffers}
    target.compile(launches)
    program = target.program(launches, lambda buffer: blocks[buffer].address)
    times: list[float] = []
    end = time.perf_counter() + LEAST_SECONDS
    while len(times) < TRIES or time.perf_counter() < end:
        times.append(float(program.timed_run().sum()))
    return min(times)

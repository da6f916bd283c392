"""What a device can do at best, measured with kernels of the same language as the layers'."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, field

from numba_darknet.kernels.copies import as_deposit, copy
from numba_darknet.kernels.language import Buffer, Floats, Lanes, device, registers, unroll
from numba_darknet.kernels.passes import Elementwise
from numba_darknet.kernels.records import Record
from numba_darknet.kernels.tensor import Pixel, Tensor
from numba_darknet.profiling import cpu_peaks
from numba_darknet.targets.base import ALIGNMENT, Launch, Target
from numba_darknet.targets.cpu.target import CpuTarget

CHANNELS = 64
# Enough independent multiply-adds to fill a core's pipelines.
CHAINS, ROUNDS = 12, 256
ARITHMETIC_FLOATS = 1 << 17
# One pair of arrays is larger than most caches, the other as large as a typical layer.
MEMORY_FLOATS, CACHE_FLOATS = 1 << 24, 1 << 19
TRIES, LEAST_SECONDS = 5, 0.1


@dataclass(frozen=True)
class Peaks:
    """`gflops` is float32's. `narrow_gflops` has the other kinds of number that were asked for."""

    gflops: float
    memory_gb_per_s: float
    cache_gb_per_s: float
    narrow_gflops: dict[str, float] = field(default_factory=dict)

    @property
    def by_numbers(self) -> dict[str, float]:
        return {"fp32": self.gflops, **self.narrow_gflops}

    def ms_at_peak(self, launch: Launch) -> float:
        """For the arithmetic that it really does, which Winograd's method makes less."""
        return launch.flops * launch.performed_share / self.by_numbers[launch.numbers] / 1e6

    def __str__(self) -> str:
        rates = ", ".join(f"{rate:.0f} in {kind}" for kind, rate in self.by_numbers.items())
        return (
            f"GFLOP/s: {rates}; GB/s: {self.memory_gb_per_s:.0f} from memory, "
            f"{self.cache_gb_per_s:.0f} from cache"
        )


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


def measure_peaks(target: Target, launches: Iterable[Launch]) -> Peaks:
    """For the kinds of number that these launches multiply."""
    if isinstance(target, CpuTarget):
        narrow = sorted({launch.numbers for launch in launches} - {"fp32"})
        return Peaks(
            cpu_peaks.gflops(target, "fp32"),
            _gb_per_s(target, MEMORY_FLOATS),
            cpu_peaks.cache_gb_per_s(target),
            {numbers: cpu_peaks.gflops(target, numbers) for numbers in narrow},
        )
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

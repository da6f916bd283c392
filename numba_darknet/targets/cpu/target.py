"""The CPU as a plan sees it."""

import copy
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from numba_darknet.kernels.language import Buffer
from numba_darknet.kernels.passes import FilterGradient, Product, Sums, Work
from numba_darknet.targets.base import (
    Block,
    Launch,
    Program,
    Scheduled,
    Target,
    aligned_zeros,
)
from numba_darknet.targets.cpu import planar, winograd_gradient
from numba_darknet.targets.cpu.amx_product import may_use_tiles
from numba_darknet.targets.cpu.bands import RUN_BAND
from numba_darknet.targets.cpu.chains import Chaining
from numba_darknet.targets.cpu.choosing import Choice, quickest_first
from numba_darknet.targets.cpu.dots import FMA, TDPBF16PS, TDPBUSD
from numba_darknet.targets.cpu.filter_gradient import schedule_filter_gradient
from numba_darknet.targets.cpu.lanewise import schedule_sums, schedule_sweep
from numba_darknet.targets.cpu.loader import loader
from numba_darknet.targets.cpu.machine import Machine, free_memory, this_machine
from numba_darknet.targets.cpu.narrow_product import schedule_narrow_product
from numba_darknet.targets.cpu.pool import REPLAY
from numba_darknet.targets.cpu.product import schedule_product
from numba_darknet.targets.cpu.program import CpuProgram
from numba_darknet.targets.cpu.topology import default_threads
from numba_darknet.targets.cpu.winograd_product import schedule_winograd_product


class HostBlock(Block):
    def __init__(self, values: NDArray[np.float32]) -> None:
        self._values = values
        self.address = self._values.ctypes.data

    def write(self, offset: int, values: NDArray[Any]) -> None:
        flat = values.reshape(-1).view(np.float32)
        self._values[offset : offset + flat.size] = flat

    def read(self, offset: int, out: NDArray[Any]) -> None:
        flat = out.reshape(-1).view(np.float32)
        flat[:] = self._values[offset : offset + flat.size]


class CpuTarget(Target):
    name = "cpu"

    def __init__(
        self, threads: int | None = None, machine: Machine | None = None, precision: str = "fp32"
    ) -> None:
        self.precision = precision
        self.threads = threads or default_threads()
        self.machine = machine or this_machine()
        real = {kind for kind, _ in self.machine.dots if kind in (TDPBF16PS, TDPBUSD)}
        if machine is None and precision != "fp32" and real and not may_use_tiles():
            vectors = tuple(offer for offer in self.machine.dots if offer[0] not in real)
            self.machine = replace(self.machine, dots=vectors)
        self.granule = self.machine.granule

    def schedule(self, work: Work) -> Scheduled:
        if isinstance(work, Product):
            return self._affordable(self._products(work))
        if isinstance(work, FilterGradient):
            return self._affordable(self._filter_gradients(work))
        if isinstance(work, Sums):
            return Scheduled(schedule_sums(work, self.machine, self.threads))
        return Scheduled([schedule_sweep(work, self.machine, self.threads)])

    def _products(self, work: Product) -> list[Scheduled]:
        if planar.suits(work.source, work.window, work.filters):
            return [planar.schedule_planar_product(work, self.machine, self.threads)]
        best, *others = quickest_first(work, self.machine, self.precision)
        # The direct sums need least scratch memory.
        direct = [choice for choice in others if choice.method is None][:1] if best.method else []
        return [self._product(work, choice) for choice in (best, *direct)]

    def _product(self, work: Product, choice: Choice) -> Scheduled:
        on = self.machine, self.threads
        if choice.method is not None:
            return schedule_winograd_product(work, choice.method, choice.dot, *on)
        if choice.dot is FMA:
            return schedule_product(work, *on)
        return schedule_narrow_product(work, choice.dot, *on)

    def _filter_gradients(self, work: FilterGradient) -> list[Scheduled]:
        schedules = [schedule_filter_gradient]
        if planar.suits(work.source, work.window, work.gradient):
            schedules = [planar.schedule_planar_gradient]
        elif winograd_gradient.saves_time(work):
            schedules.insert(0, winograd_gradient.schedule_winograd_gradient)
        return [
            Scheduled(schedule(work, self.machine, self.threads, split))
            for schedule in schedules
            for split in (True, False)
        ]

    def _affordable(self, options: list[Scheduled]) -> Scheduled:
        """The fastest that the workspace allows. Scratch is what one needs beyond the last."""
        if len(options) == 1:
            return options[0]
        least = self._floats(options[-1])
        return self.workspace.choose(options, lambda option: max(0, self._floats(option) - least))

    def _floats(self, option: Scheduled) -> int:
        private = self.threads * max(launch.scratch for launch in option.launches)
        return private + max(sum(b.floats for b in launch.buffers) for launch in option.launches)

    def chained(self, launches: list[Launch], breaks: Collection[int] = ()) -> list[Launch]:
        return Chaining(launches, self.machine, self.threads).launches(breaks)

    def compile(self, launches: Sequence[Launch]) -> None:
        loader().addresses([REPLAY, RUN_BAND, *(launch.variant for launch in launches)])

    def listing(self, launch: Launch) -> str:
        from numba_darknet.targets.cpu.codegen import assembly

        return assembly(launch.variant, self.machine)

    def with_threads(self, threads: int) -> "CpuTarget":
        """A program runs on any number of threads, whatever number its plan was made for."""
        other = copy.copy(self)
        other.threads = threads
        return other

    def free_bytes(self) -> float:
        return free_memory()

    def allocate(self, floats: int) -> Block:
        return HostBlock(aligned_zeros(floats))

    def adopt(self, values: NDArray[np.float32]) -> Block:
        return HostBlock(values)

    def program(self, launches: Sequence[Launch], address_of: Callable[[Buffer], int]) -> Program:
        return CpuProgram(launches, address_of, self.threads)

"""The CPU as a plan sees it."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from numba_darknet.kernels.language import Buffer
from numba_darknet.kernels.passes import FilterGradient, Product, Sums, Work
from numba_darknet.kernels.records import pack, pointers_in, words_into
from numba_darknet.kernels.tensor import padded
from numba_darknet.targets.base import (
    ALIGNMENT,
    Block,
    Launch,
    Program,
    Scheduled,
    Target,
    aligned_zeros,
)
from numba_darknet.targets.cpu import replay, winograd_gradient, winograd_product
from numba_darknet.targets.cpu.filter_gradient import schedule_filter_gradient
from numba_darknet.targets.cpu.lanewise import schedule_sums, schedule_sweep
from numba_darknet.targets.cpu.loader import loader
from numba_darknet.targets.cpu.machine import Machine, free_memory, this_machine, usable_cores
from numba_darknet.targets.cpu.pool import REPLAY, pool
from numba_darknet.targets.cpu.product import schedule_product


class HostBlock(Block):
    def __init__(self, floats: int) -> None:
        self._values = aligned_zeros(floats)
        self.address = self._values.ctypes.data

    def write(self, offset: int, values: NDArray[Any]) -> None:
        flat = values.reshape(-1).view(np.float32)
        self._values[offset : offset + flat.size] = flat

    def read(self, offset: int, out: NDArray[Any]) -> None:
        flat = out.reshape(-1).view(np.float32)
        flat[:] = self._values[offset : offset + flat.size]


class CpuProgram(Program):
    """A table of launches in the form that `replay` walks."""

    def __init__(
        self, launches: Sequence[Launch], address_of: Callable[[Buffer], int], threads: int
    ) -> None:
        self._threads, self._count = threads, len(launches)
        self._launches, self._address_of = launches, address_of
        self._mentions: dict[Buffer, list[tuple[NDArray[np.int64], int, int]]] = {}
        self._jobs = [np.array(pack(launch.job, address_of), np.int64) for launch in launches]
        step = padded(max((launch.scratch for launch in launches), default=0), ALIGNMENT)
        self._scratch = aligned_zeros(threads * step)

        self._table = aligned_zeros(replay.LINE * (1 + self._count * (2 + threads)), np.int64)
        self._table[replay.LAUNCHES] = self._count
        self._table[replay.SCRATCH] = self._scratch.ctypes.data
        self._table[replay.SCRATCH_STEP] = step
        rows = self._table[replay.LINE :].reshape(self._count, replay.LINE * (2 + threads))
        rows[:, replay.FUNCTION] = loader().addresses(launch.variant for launch in launches)
        rows[:, replay.JOB] = [job.ctypes.data for job in self._jobs]
        rows[:, replay.ITEMS] = [launch.items for launch in launches]
        self._address = self._table.ctypes.data

    def run(self) -> None:
        pool(self._threads).run(self._address)

    def run_on(self, arrays: Mapping[Buffer, NDArray[np.float32]]) -> bool:
        try:
            for buffer, array in arrays.items():
                self._point(buffer, array.ctypes.data)
            self.run()
        finally:
            for buffer in arrays:
                self._point(buffer, self._address_of(buffer))
        return True

    def _point(self, buffer: Buffer, address: int) -> None:
        if buffer not in self._mentions:
            self._mentions[buffer] = [
                (words, index, int(words[index]) - self._address_of(buffer))
                for launch, words in zip(self._launches, self._jobs, strict=True)
                for index in words_into(launch.job, buffer)
            ]
        for words, index, offset in self._mentions[buffer]:
            words[index] = address + offset

    def timed_run(self) -> NDArray[np.float64]:
        clock = np.zeros(self._count + 1, np.int64)
        self._table[replay.CLOCK] = clock.ctypes.data
        try:
            start = time.perf_counter()
            self.run()
            seconds = time.perf_counter() - start
        finally:
            self._table[replay.CLOCK] = 0
        return np.diff(clock) * (seconds / max(1, int(clock[-1] - clock[0])))


class CpuTarget(Target):
    name = "cpu"

    def __init__(self, threads: int | None = None, machine: Machine | None = None) -> None:
        self.threads = threads or usable_cores()
        self.machine = machine or this_machine()
        self.granule = self.machine.granule

    def schedule(self, work: Work) -> Scheduled:
        if isinstance(work, Product):
            return self._affordable(self._products(work))
        if isinstance(work, FilterGradient):
            return self._affordable(self._filter_gradients(work))
        if isinstance(work, Sums):
            return Scheduled(schedule_sums(work, self.machine))
        return Scheduled([schedule_sweep(work, self.machine, self.threads)])

    def _products(self, work: Product) -> list[Scheduled]:
        schedules = [schedule_product]
        if winograd_product.saves_time(work):
            schedules.insert(0, winograd_product.schedule_winograd_product)
        return [schedule(work, self.machine, self.threads) for schedule in schedules]

    def _filter_gradients(self, work: FilterGradient) -> list[Scheduled]:
        schedules = [schedule_filter_gradient]
        if winograd_gradient.saves_time(work):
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
        memories = [p.memory for launch in option.launches for p in pointers_in(launch.job)]
        buffers = {memory for memory in memories if isinstance(memory, Buffer)}
        private = self.threads * max(launch.scratch for launch in option.launches)
        return private + sum(buffer.floats for buffer in buffers)

    def compile(self, launches: Sequence[Launch]) -> None:
        loader().addresses([REPLAY, *(launch.variant for launch in launches)])

    def listing(self, launch: Launch) -> str:
        from numba_darknet.targets.cpu.codegen import assembly

        return assembly(launch.variant, self.machine)

    def free_bytes(self) -> float:
        return free_memory()

    def allocate(self, floats: int) -> Block:
        return HostBlock(floats)

    def program(self, launches: Sequence[Launch], address_of: Callable[[Buffer], int]) -> Program:
        return CpuProgram(launches, address_of, self.threads)

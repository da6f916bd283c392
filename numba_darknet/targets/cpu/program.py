"""Launches bound to their memory, as the table that `replay` walks."""

import time
from collections.abc import Callable, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from numba_darknet.kernels.language import Buffer
from numba_darknet.kernels.records import pack, words_into
from numba_darknet.kernels.tensor import padded
from numba_darknet.targets.base import ALIGNMENT, Launch, Program, aligned_zeros
from numba_darknet.targets.cpu import replay
from numba_darknet.targets.cpu.bands import RUN_BAND, BandTables
from numba_darknet.targets.cpu.chains import Chain
from numba_darknet.targets.cpu.loader import loader
from numba_darknet.targets.cpu.pool import pool
from numba_darknet.targets.cpu.rows import RowLaunch


class Step(NamedTuple):
    """A launch, or a whole chain."""

    function: int
    words: NDArray[np.int64]
    items: int
    scratch: int
    bands: BandTables | None = None


class CpuProgram(Program):
    def __init__(
        self, launches: Sequence[Launch], address_of: Callable[[Buffer], int], threads: int
    ) -> None:
        self._threads, self._launches, self._address_of = threads, launches, address_of
        self._mentions: dict[Buffer, list[tuple[NDArray[np.int64], int, int]]] = {}
        self._jobs: list[NDArray[np.int64]] = []
        self._steps: list[Step] = []
        for chain, group in groupby(launches, lambda launch: launch.chain):
            together = list(group)
            # Part of a chain runs unchained, on the tensors' places in the arena.
            if isinstance(chain, Chain) and len(together) == chain.length:
                self._add_chain(chain, cast(list[RowLaunch], together))
            else:
                self._add_each(together)

        count = len(self._steps)
        step = padded(max((step.scratch for step in self._steps), default=0), ALIGNMENT)
        self._scratch = aligned_zeros(threads * step)
        launch_words = replay.CLAIMED + replay.LINE * threads
        self._table = aligned_zeros(replay.HEADER_WORDS + count * launch_words, np.int64)
        self._table[replay.LAUNCHES] = count
        self._table[replay.SCRATCH] = self._scratch.ctypes.data
        self._table[replay.SCRATCH_STEP] = step
        rows = self._table[replay.HEADER_WORDS :].reshape(count, launch_words)
        rows[:, replay.FUNCTION] = [step.function for step in self._steps]
        rows[:, replay.JOB] = [step.words.ctypes.data for step in self._steps]
        rows[:, replay.ITEMS] = [step.items for step in self._steps]
        self._address = self._table.ctypes.data

    def _add_each(self, launches: list[Launch]) -> None:
        functions = loader().addresses(launch.variant for launch in launches)
        for launch, function in zip(launches, functions, strict=True):
            self._jobs.append(np.array(pack(launch.job, self._address_of), np.int64))
            self._steps.append(Step(function, self._jobs[-1], launch.items, launch.scratch))

    def _add_chain(self, chain: Chain, launches: list[RowLaunch]) -> None:
        def address_of(buffer: Buffer) -> int:
            return 0 if buffer in chain.private else self._address_of(buffer)

        jobs = [np.array(pack(launch.job, address_of), np.int64) for launch in launches]
        function, *functions = loader().addresses([RUN_BAND, *(one.variant for one in launches)])
        tables = BandTables(chain, launches, functions, jobs)
        words = np.array(pack(tables.job, lambda array: array.ctypes.data), np.int64)
        self._jobs += jobs
        self._steps.append(Step(function, words, chain.bands, tables.scratch, tables))

    def run(self) -> None:
        self.run_on({})

    def run_on(self, arrays: Mapping[Buffer, NDArray[np.float32]]) -> bool:
        # Every run sets every pointer that a run has ever moved, so an interrupted one spoils none.
        for buffer in self._mentions.keys() | arrays.keys():
            address = arrays[buffer].ctypes.data if buffer in arrays else self._address_of(buffer)
            self._point(buffer, address)
        pool(self._threads).run(self._address)
        return True

    def _point(self, buffer: Buffer, address: int) -> None:
        if buffer not in self._mentions:
            self._mentions[buffer] = [
                (words, index, int(words[index]) - self._address_of(buffer))
                for launch, words in zip(self._launches, self._jobs, strict=True)
                if buffer in launch.buffers
                for index in words_into(launch.job, buffer)
            ]
        for words, index, offset in self._mentions[buffer]:
            words[index] = address + offset

    def timed_run(self) -> NDArray[np.float64]:
        clock = np.zeros(len(self._steps) + 1, np.int64)
        self._table[replay.CLOCK] = clock.ctypes.data
        try:
            start = time.perf_counter()
            self.run()
            seconds = time.perf_counter() - start
        finally:
            self._table[replay.CLOCK] = 0
        times = np.diff(clock) * (seconds / max(1, int(clock[-1] - clock[0])))
        shares = [step.bands.shares() if step.bands else np.ones(1) for step in self._steps]
        return np.concatenate([np.empty(0), *map(np.multiply, times, shares)])

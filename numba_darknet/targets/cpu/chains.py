"""Which launches run as a chain: all of them on one band of rows, then all on the next.

A band's tensors are then still in a cache when the next launch reads them, and those that nothing
else needs never leave a thread's scratch memory. This fuses any local work without a new kernel.
"""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from numba_darknet.kernels.language import Buffer
from numba_darknet.kernels.passes import Locality
from numba_darknet.kernels.tensor import Tensor, ceil_div
from numba_darknet.targets.base import Launch
from numba_darknet.targets.cpu.machine import Machine
from numba_darknet.targets.cpu.rows import RowLaunch

LONGEST = 7
# Times are in FLOPs. What touching a float costs, by how many second-level caches a thread's data
# would fill: little while the third level holds it, and then as much as main memory does.
FREE_CACHES, NEAR_CACHES, FAR_CACHES = 0.5, 4, 16
NEAR_COST, FAR_COST = 2.5, 8.0
STAGE_COST = 10_000
# The share of a band that threads wait at the end of a chain, for the last to finish.
STRAGGLING = 0.04


@dataclass(eq=False)
class Chain:
    """Band b of `bands` owns that share of every tensor's rows."""

    length: int
    bands: int
    private: dict[Buffer, Tensor]


@dataclass(eq=False)
class Stage:
    """A local launch, and those after it that can wait for the chain's end."""

    launch: RowLaunch
    locality: Locality
    waiting: list[Launch]

    def __post_init__(self) -> None:
        writes, source = self.locality.writes, self.locality.source
        self.written = writes and writes.data.memory
        self.source = source and source.data.memory
        self.rows = self.launch.over.n * self.launch.over.h
        # The other buffers hold parameters, or sums.
        self.tensors = {b for b in self.launch.buffers if b.floats >= self.launch.over.pixels}
        self.floats = sum(buffer.floats for buffer in self.tensors)


class Chaining:
    def __init__(self, launches: Sequence[Launch], machine: Machine, threads: int) -> None:
        self._launches, self._threads = launches, threads
        self._cache_floats = machine.level_2_bytes / 4
        self._users = Counter(b for one in launches if not one.can_wait for b in one.buffers)

    def launches(self, breaks: Collection[int]) -> list[Launch]:
        """The launches before each of `breaks` stay the same set."""
        chained: list[Launch] = []
        for start, end in pairwise(sorted({0, *breaks, len(self._launches)})):
            run: list[Stage] = []
            for launch in self._launches[start:end]:
                if run and launch.can_wait:
                    run[-1].waiting.append(launch)
                elif isinstance(launch, RowLaunch) and (locality := _locality_of(launch)):
                    run.append(Stage(launch, locality, []))
                else:
                    chained += [*self._cut(run), launch]
                    run = []
            chained += self._cut(run)
        return chained

    def _cut(self, run: list[Stage]) -> Iterator[Launch]:
        """Cuts a run into the chains that take least time in all."""
        best: list[tuple[float, list[tuple[list[Stage], Chain | None]]]] = [(0.0, [])]
        for end, last in enumerate(run, 1):
            options = [(best[-1][0] + self._time_alone(last), [*best[-1][1], ([last], None)])]
            for start in reversed(range(max(0, end - LONGEST), end - 1)):
                stages = run[start:end]
                if not _can_chain(stages) or not self._touch_cost(stages[0].floats / self._threads):
                    break
                time, chain = self._best_chain(stages)
                options.append((best[start][0] + time, [*best[start][1], (stages, chain)]))
            best.append(min(options, key=lambda option: option[0]))
        for stages, chain in best[-1][1]:
            yield from (replace(s.launch, chain=chain) if chain else s.launch for s in stages)
            yield from (launch for stage in stages for launch in stage.waiting)

    def _touch_cost(self, floats_in_use: float) -> float:
        caches = floats_in_use / self._cache_floats
        if caches <= NEAR_CACHES:
            return NEAR_COST * max(0.0, caches - FREE_CACHES) / (NEAR_CACHES - FREE_CACHES)
        beyond = min(1.0, (caches - NEAR_CACHES) / (FAR_CACHES - NEAR_CACHES))
        return NEAR_COST + (FAR_COST - NEAR_COST) * beyond

    def _time_alone(self, stage: Stage) -> float:
        return stage.launch.flops + stage.floats * self._touch_cost(stage.floats / self._threads)

    def _best_chain(self, stages: list[Stage]) -> tuple[float, Chain | None]:
        images, threads = stages[0].launch.over.n, self._threads
        users = Counter(buffer for stage in stages for buffer in stage.launch.buffers)
        private = {
            stage.written: stage.locality.writes
            for stage in stages
            if isinstance(stage.written, Buffer)
            and stage.locality.writes is not None
            and not stage.written.persistent
            and users[stage.written] == self._users[stage.written]
        }
        halos = _halos(stages, private)

        seen: set[Buffer] = set(private)
        fixed = near = repeated = 0.0
        for stage, halo in zip(stages, halos or [0] * len(stages), strict=True):
            far = sum(buffer.floats for buffer in stage.tensors - seen)
            fixed += stage.launch.flops + far * self._touch_cost(stage.floats / threads)
            near += stage.floats - far
            repeated += (stage.launch.flops + stage.floats) * halo / stage.rows
            seen |= stage.tensors
        floats = sum(buffer.floats for buffer in seen)
        filters = sum(stage.launch.filter_floats for stage in stages)

        def time(bands: int) -> float:
            touch = self._touch_cost(floats / bands + filters)
            total = fixed + near * touch + repeated * (bands - math.gcd(bands, images))
            total += bands * (STAGE_COST * len(stages) + filters * (1 + touch))
            return total * (ceil_div(bands, threads) + STRAGGLING * (threads > 1)) * threads / bands

        rows = min(stage.rows for stage in stages)
        # The bands must be made of whole slabs, and without halos of whole images.
        units = math.gcd(images if halos is None else 0, *(stage.launch.slabs for stage in stages))
        counts = {n << k for n in {1, threads, images} for k in range((rows // n).bit_length())}
        bands = min((count for count in sorted(counts) if units % count == 0), key=time)
        return time(bands), Chain(len(stages), bands, private)


def _locality_of(launch: RowLaunch) -> Locality | None:
    """Slices of a batch, such as a recurrent layer's steps, do not count."""
    if launch.locality is None or (y := launch.locality.writes) is None:
        return launch.locality
    whole = isinstance(y.data.memory, Buffer) and y.data.memory.floats == y.pixels * y.step
    return launch.locality if whole else None


def _can_chain(stages: list[Stage]) -> bool:
    """Whether all see each tensor that one of them writes with the same rows."""
    written = {stage.written: stage.locality.writes for stage in stages}
    for stage in stages:
        if stage.launch.over.n != stages[0].launch.over.n:
            return False
        for buffer in stage.launch.buffers:
            view = stage.locality.source if buffer is stage.source else stage.launch.over
            if (y := written.get(buffer)) and view and (view.n, view.h) != (y.n, y.h):
                return False
    return True


def _halos(stages: list[Stage], private: Collection[Buffer]) -> list[int] | None:
    """About how many rows each stage must do beyond its band's own, for the stages after it.

    None if bands would meet in memory that they share, unless they are whole images.
    """
    shared = {stage.written for stage in stages if stage.written not in private}
    needs: dict[object, int] = {}  # of the private tensors whose rows a window decides
    halos = []
    for stage in reversed(stages):
        source, window = stage.locality.source, stage.locality.window
        halo, strays = needs.get(stage.written, 0), stage.written in needs
        for buffer in stage.launch.buffers:
            need = halo
            if buffer is stage.source and source and window is None:
                need = halo + source.h
            elif buffer is stage.source and window and not window.is_point:
                need = max(0, (halo - 1) * window.stride_y + window.height)
            elif not strays:
                continue
            if buffer in shared:
                return None
            needs[buffer] = max(need, needs.get(buffer, 0))
        halos.append(halo)
    return halos[::-1]

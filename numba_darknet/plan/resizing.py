"""Training plans for several input sizes, in the memory of the largest."""

from collections.abc import Sequence

import numpy as np

from numba_darknet.errors import Place
from numba_darknet.kernels.language import Buffer
from numba_darknet.plan.buffers import buffers_of
from numba_darknet.plan.memory import (
    Memory,
    Offsets,
    footprint,
    pack_by_lifetime,
    pack_side_by_side,
)
from numba_darknet.plan.training import TrainingPlan
from numba_darknet.targets.base import Program, Target

_CLEARED_AT_ONCE = 1 << 20


class ResizingMemory(Memory):
    """The optimiser's blocks stay. All else, packed filters too, takes turns in one block.

    Every plan's kernels are compiled at the start, since a shape can call for another variant.
    """

    def __init__(
        self, target: Target, plans: Sequence[TrainingPlan], shortage: tuple[Place, str]
    ) -> None:
        self._target = target
        common = pack_side_by_side(plans[0].optimiser.buffers)
        layouts = [_Layout(plan, common) for plan in plans]
        sizes = _end(common), max(layout.end for layout in layouts)
        self.floats = sum(sizes)
        try:
            target.reserve(self.floats)
            lasting, self._turns = map(target.allocate, sizes)
        except MemoryError:
            place, fix = shortage
            need = f"{4 * self.floats / 2**30:,.1f} GB at the largest size of random"
            raise place.error(f"the network needs {need}, more than is free.", fix) from None

        self._places = {buffer: (lasting, offset) for buffer, offset in common.items()}
        self._fill(common)
        for layout in layouts:
            self._places |= {b: (self._turns, offset) for b, offset in layout.offsets.items()}
        target.compile([one for plan in plans for one in (*plan.mini_batch, *plan.update)])
        self._plans: dict[int, tuple[_Layout, Program]] = {
            id(plan): (layout, self.program(plan.prepare))
            for plan, layout in zip(plans, layouts, strict=True)
        }
        self.turn_to(plans[0])

    def turn_to(self, plan: TrainingPlan) -> None:
        """From now on, only that plan's programs may run."""
        layout, prepare = self._plans[id(plan)]
        end, zeros = _end(layout.kept), np.zeros(_CLEARED_AT_ONCE, np.float32)
        for start in range(0, end, len(zeros)):
            self._turns.write(start, zeros[: end - start])
        self._fill(layout.kept)
        prepare.run()

    def _fill(self, buffers: Offsets) -> None:
        for buffer in buffers:
            if buffer.initial is not None:
                block, offset = self._places[buffer]
                block.write(offset, buffer.initial)


class _Layout:
    """One plan's own buffers: first the persistent ones, then its arena."""

    def __init__(self, plan: TrainingPlan, common: Offsets) -> None:
        uses = [buffers_of(launch) for launch in (*plan.mini_batch, *plan.update)]
        kept = [one.memory for one in plan.exchanged if isinstance(one.memory, Buffer)]
        kept += [buffer for buffers in uses for buffer in buffers if buffer.persistent]
        self.kept = pack_side_by_side(buffer for buffer in kept if buffer not in common)
        arena = pack_by_lifetime([[b for b in buffers if not b.persistent] for buffers in uses])
        start = _end(self.kept)
        self.offsets = self.kept | {buffer: start + offset for buffer, offset in arena.items()}
        self.end = _end(self.offsets)


def _end(offsets: Offsets) -> int:
    return max((offset + footprint(buffer) for buffer, offset in offsets.items()), default=0)

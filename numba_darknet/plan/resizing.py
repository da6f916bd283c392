"""Training plans for several input sizes, in the memory of the largest."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from numba_darknet.graph.graph import Graph
from numba_darknet.graph.layer import Shape
from numba_darknet.kernels.language import Buffer, Floats
from numba_darknet.plan.emission import ParamKey
from numba_darknet.plan.memory import Demands, Memory, Offsets, floats_in, pack_side_by_side
from numba_darknet.plan.training import TrainingPlan, plan_training
from numba_darknet.targets.base import Program, Target

_CLEARED_AT_ONCE = 1 << 20


class Resizable:
    """The optimiser's blocks stay. All else, packed filters too, takes turns in one buffer."""

    def __init__(
        self,
        graphs: Sequence[Graph],
        values: NDArray[np.float32],
        offsets: Mapping[ParamKey, int],
        target: Target,
    ) -> None:
        self.plans: dict[Shape, TrainingPlan] = {}
        optimiser = None
        for graph in graphs:
            self.plans[graph.input] = plan = plan_training(
                graph, values, offsets, target, optimiser
            )
            optimiser = plan.optimiser
        common = plan.optimiser.buffers
        self._kept: dict[Shape, Offsets] = {}
        self._offsets: Offsets = {}
        for shape, plan in self.plans.items():
            lasting, arena, _ = plan.demands.layouts()
            self._kept[shape] = kept = pack_side_by_side(b for b in lasting if b not in common)
            start = floats_in(kept)
            self._offsets |= kept | {buffer: start + offset for buffer, offset in arena.items()}
        self._turns = Buffer(floats_in(self._offsets), persistent=True)
        exchanged = [Floats(buffer) for buffer in (*common, self._turns)]
        self.demands = Demands([], [], exchanged, plan.optimiser.lent)
        self._prepare: dict[Shape, Program] = {}

    def settle(self, memory: Memory, target: Target) -> None:
        """Compiles for every size now, since a shape can call for another variant of a kernel."""
        memory.embed(self._turns, self._offsets)
        target.compile([one for plan in self.plans.values() for one in plan.demands.repeated])
        self._prepare = {shape: memory.program(plan.prepare) for shape, plan in self.plans.items()}

    def turn_to(self, shape: Shape, memory: Memory) -> TrainingPlan:
        """From now on, only the programs of the plan that it returns may run."""
        kept = self._kept[shape]
        end, zeros = floats_in(kept), np.zeros(_CLEARED_AT_ONCE, np.float32)
        for start in range(0, end, len(zeros)):
            memory.write(Floats(self._turns, start), zeros[: end - start])
        for buffer in kept:
            if buffer.initial is not None:
                memory.write(Floats(buffer), buffer.initial)
        self._prepare[shape].run()
        return self.plans[shape]

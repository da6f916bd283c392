"""Makes the ranks' shares of a batch add up to what one process would have computed.

Gradients are summed. A rolling statistic is a chain, r <- a r + b for each subdivision in turn, so
the ranks after the first start it from 0, and each rank's result is weighted by the a of all later
subdivisions. It then joins the same sum, in its own unused rows of the gradient block.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
from numpy.typing import NDArray

from numba_darknet.errors import warn
from numba_darknet.kernels.blend import RECIPE_FLOATS, Blending, blend
from numba_darknet.kernels.language import Buffer, Floats
from numba_darknet.kernels.passes import Elementwise, Sums
from numba_darknet.kernels.tensor import ceil_div
from numba_darknet.kernels.update import FIRST, ROW
from numba_darknet.layers.common.batch_norm import ROLLING_RATE, Statistics
from numba_darknet.plan.training import TrainingPlan
from numba_darknet.targets.base import Program
from numba_darknet.targets.cuda.nccl import Nccl, NcclError, load_library
from numba_darknet.targets.cuda.target import CudaTarget
from numba_darknet.training.ranks import Ranks
from numba_darknet.training.trainer import Trainer

_SUMMED_AT_ONCE = 1 << 22  # floats, through the host


class Exchange:
    def __init__(self, trainer: Trainer, ranks: Ranks, add_up: Callable[[], None]) -> None:
        self._trainer, self._add_up = trainer, add_up
        uses, rules = _statistics_updates(trainer._plan), trainer._plan.optimiser.rules
        subdivisions = trainer._net.subdivisions
        later = subdivisions - ranks.share(subdivisions).stop
        rolling = uses > 0

        start, stow, unstow = np.zeros((3, len(rules), RECIPE_FLOATS), np.float32)
        if not ranks.leads:
            start[rolling] = 1, 0, 0, 0
            # Gradients that pile up until a layer's first update stay with the leader alone.
            start[~rolling & (rules[:, FIRST] != 1)] = 1, 1, 0, 0
        stow[rolling] = 1, 0, 0, 0
        stow[:, -1] = (1 - ROLLING_RATE) ** (uses * later)
        unstow[rolling] = 1, 0, 1, 0
        self._start, self._stow, self._unstow = map(self._blending, (start, stow, unstow))

    def begin(self) -> None:
        """Before this rank's first subdivision."""
        self._start.run()

    def combine(self) -> None:
        """After its last, and before the update."""
        self._stow.run()
        self._add_up()
        self._unstow.run()

    def _blending(self, recipes: NDArray[np.float32]) -> Program:
        memory, optimiser = self._trainer._memory, self._trainer._plan.optimiser
        table = Buffer(recipes.size, True, recipes)
        memory.add(table)
        arguments = Blending(optimiser.rows("values"), optimiser.rows("gradients"), Floats(table))
        work = Elementwise(blend, arguments, optimiser.extent, effort=4)
        launches = self._trainer._target.schedule(work).launches
        self._trainer._target.compile(launches)
        return memory.program(launches)


def _statistics_updates(plan: TrainingPlan) -> NDArray[np.int64]:
    """For each row of the flat block, how often a mini-batch moves it as a rolling statistic."""
    arrays: Counter[tuple[int, int]] = Counter()
    for launch in plan.mini_batch:
        if isinstance(launch.work, Sums) and isinstance(job := launch.work.arguments, Statistics):
            for array in job.stored.rolling_mean, job.stored.rolling_variance:
                arrays[array.offset // ROW, ceil_div(job.z.c, ROW)] += 1
    uses = np.zeros(len(plan.optimiser.rules), np.int64)
    for (first, rows), count in arrays.items():
        uses[first : first + rows] = count
    return uses


@contextmanager
def exchanging(trainer: Trainer, ranks: Ranks) -> Iterator[Exchange | None]:
    if ranks.size == 1:
        yield None
        return
    target, gradients = trainer._target, trainer._plan.optimiser.blocks["gradients"]
    nccl = None
    if isinstance(target, CudaTarget):
        library, gpu = load_library(), target._gpu
        nccl = joined(library and Nccl(library, gpu, gpu.stream), ranks)
    if nccl is None:
        yield Exchange(trainer, ranks, partial(_add_up_on_host, trainer, ranks))
        return
    address, floats = trainer._memory.address(gradients), trainer._model.values.size
    yield Exchange(trainer, ranks, partial(nccl.add_up, address, floats))
    nccl.leave()  # not after an error: it would wait for ranks that may never come


def joined(nccl: Nccl | None, ranks: Ranks) -> Nccl | None:
    """`nccl`, if it works on every rank."""
    trouble = "it is not installed (pip install nvidia-nccl-cu13)"
    if all(ranks.gather(nccl is not None)) and nccl is not None:
        unique, own = ranks.broadcast(nccl.new_id() if ranks.leads else b""), ""
        try:
            nccl.join(unique, ranks.rank, ranks.size)
        except NcclError as error:
            own = str(error)
        if not (trouble := max(ranks.gather(own))):
            return nccl
    warn(f"gradients pass through the host, which is slower than NCCL: {trouble}.")
    return None


def _add_up_on_host(trainer: Trainer, ranks: Ranks) -> None:
    memory, gradients = trainer._memory, trainer._plan.optimiser.blocks["gradients"]
    floats = trainer._model.values.size
    staging = np.empty(min(floats, _SUMMED_AT_ONCE), np.float32)
    for start in range(0, floats, len(staging)):
        part = staging[: floats - start]
        memory.read(gradients + start, part)
        ranks.add_up(part)
        memory.write(gradients + start, part)

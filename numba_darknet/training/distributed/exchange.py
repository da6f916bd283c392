"""Makes the ranks' shares of a batch add up to what one process would have computed.

Gradients are summed. A rolling statistic's row among them is a chain, r <- a r + b for each
subdivision in turn, so each rank's part is first weighted by the a of all later subdivisions.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
from numpy.typing import NDArray

from numba_darknet.errors import warn
from numba_darknet.kernels.language import Buffer, Floats
from numba_darknet.kernels.passes import Elementwise
from numba_darknet.kernels.update import FIRST, ROLLING_RATE, RowScaling, scale_gradients
from numba_darknet.plan.optimiser import rows_of
from numba_darknet.targets.base import Program
from numba_darknet.targets.cuda.nccl import Nccl, NcclError, load_library
from numba_darknet.targets.cuda.target import CudaTarget
from numba_darknet.training.distributed.ranks import Ranks
from numba_darknet.training.engine import Engine, Exchange

_SUMMED_AT_ONCE = 1 << 22  # floats, through the host


@contextmanager
def exchanging(engine: Engine) -> Iterator[None]:
    """Within, the engine's steps sum the gradients of all its ranks."""
    if engine.ranks.size == 1:
        yield
        return
    nccl, add_up = None, partial(_add_up_on_host, engine)
    if isinstance(engine.target, CudaTarget):
        library, gpu = load_library(), engine.target.gpu
        nccl = joined(library and Nccl(library, gpu, gpu.stream), engine.ranks)
    if nccl:
        address = engine.memory.address(engine.plan.optimiser.blocks["gradients"])
        add_up = partial(nccl.add_up, address, engine.model.values.size)
    engine.exchange = _exchange(engine, add_up)
    yield
    engine.exchange = None
    if nccl:
        nccl.leave()  # not after an error: it would wait for ranks that may never come


def _exchange(engine: Engine, add_up: Callable[[], None]) -> Exchange:
    rules, model, subdivisions = engine.plan.optimiser.rules, engine.model, engine.net.subdivisions
    later = subdivisions - engine.ranks.share(subdivisions).stop
    before, after = np.ones((2, len(rules)), np.float32)
    # Gradients that pile up until a layer's first update stay with the leader alone.
    before[rules[:, FIRST] > 1] = engine.ranks.leads
    for key, moves in engine.plan.rolling.items():
        rows = rows_of(model.offsets[key], model.arrays[key].size)
        after[rows] = (1 - ROLLING_RATE) ** (moves * later)
    return Exchange(_scaling(engine, before), _scaling(engine, after), add_up)


def _scaling(engine: Engine, factors: NDArray[np.float32]) -> Program:
    optimiser, table = engine.plan.optimiser, Buffer(factors.size, True, factors)
    engine.memory.add(table)
    arguments = RowScaling(optimiser.rows("gradients"), Floats(table))
    work = Elementwise(scale_gradients, arguments, optimiser.extent, effort=2)
    launches = engine.target.schedule(work).launches
    engine.target.compile(launches)
    return engine.memory.program(launches)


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


def _add_up_on_host(engine: Engine) -> None:
    memory, gradients = engine.memory, engine.plan.optimiser.blocks["gradients"]
    floats = engine.model.values.size
    staging = np.empty(min(floats, _SUMMED_AT_ONCE), np.float32)
    for start in range(0, floats, len(staging)):
        part = staging[: floats - start]
        memory.read(gradients + start, part)
        engine.ranks.add_up(part)
        memory.write(gradients + start, part)

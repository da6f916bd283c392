"""CUDA's loop for element-wise work: a thread for each call, channels side by side."""

from numba_darknet.errors import Place
from numba_darknet.kernels.language import Floats, Width, device, divide, lanes
from numba_darknet.kernels.passes import Body, Elementwise
from numba_darknet.kernels.records import Fixed, Record
from numba_darknet.kernels.tensor import Extent, ceil_div, locate
from numba_darknet.targets.base import Launch
from numba_darknet.targets.cuda.chip import Chip
from numba_darknet.targets.cuda.words import QUAD, THREADS, thread_index


class Sweep(Record):
    """`calls` in all and `per_block` in a block, `vectors` of them for each pixel."""

    body: Body
    arguments: Record
    over: Extent
    width: Width
    step: Fixed
    vectors: int
    calls: int
    per_block: int


def schedule_elementwise(work: Elementwise, chip: Chip) -> Launch:
    step = 1 if work.scalar else QUAD
    vectors = ceil_div(work.over.c, step)
    calls = countable(work.over.pixels * vectors)
    # Scalar calls branch, and threads that branch apart take turns unless each has its own warp.
    spread = ceil_div(calls, 4 * chip.multiprocessors) if work.scalar else THREADS
    per_block = max(1, min(THREADS, spread))
    job = Sweep(work.body, work.arguments, work.over, Width(step), step, vectors, calls, per_block)
    flops = work.over.pixels * work.over.c * work.effort
    return Launch(work.body.__name__, each_element, job, ceil_div(calls, per_block), flops)


def countable(count: int) -> int:
    """Kernels divide and compare positions as 32-bit numbers."""
    if count >= 2**31:
        raise Place("batch").error(
            f"a layer has {count:,} positions, and a GPU's kernels count to {2**31:,}.",
            "Raise subdivisions, or use a smaller batch, width or height.",
        )
    return count


@device
def each_element(job: Sweep, block: int, shared: Floats) -> None:
    thread = thread_index()
    call = block * job.per_block + thread
    if thread < job.per_block and call < job.calls:
        at, vector = divide(call, job.vectors)
        job.body(job.arguments, locate(job.over, at), lanes(job.width, vector * job.step))

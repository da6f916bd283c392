"""CUDA's loops for element-wise work and runs: a thread for each call, channels side by side."""

from numba_darknet.errors import Place
from numba_darknet.kernels.language import Floats, Width, device, divide, lanes, minimum
from numba_darknet.kernels.passes import Body, Elementwise, Runs
from numba_darknet.kernels.records import Fixed, Record
from numba_darknet.kernels.tensor import Extent, ceil_div, locate
from numba_darknet.targets.base import Launch
from numba_darknet.targets.cuda.chip import Chip
from numba_darknet.targets.cuda.words import QUAD, THREADS, thread_index

LONGEST_RUN = 8
# A multiprocessor needs about this many threads to hide the time that memory takes.
BUSY_THREADS = 512
# Beyond this, a window's weights for four channels no longer fit a thread's registers.
MOST_VECTOR_EFFORT = 50


class Sweep(Record):
    """`calls` in all and `per_block` in a block, `vectors` of them for each pixel or run."""

    body: Body
    arguments: Record
    over: Extent
    width: Width
    step: Fixed
    vectors: int
    calls: int
    per_block: int
    run: int
    runs: int


def schedule_elementwise(work: Elementwise, chip: Chip) -> Launch:
    step = 1 if work.scalar else QUAD
    vectors = ceil_div(work.over.c, step)
    calls = countable(work.over.pixels * vectors)
    # Scalar calls branch, and threads that branch apart take turns unless each has its own warp.
    spread = ceil_div(calls, 4 * chip.multiprocessors) if work.scalar else THREADS
    per_block = max(1, min(THREADS, spread))
    job = Sweep(
        work.body, work.arguments, work.over, Width(step), step, vectors, calls, per_block, 1, 1
    )
    return _launch(work, each_element, job)


def schedule_runs(work: Runs, chip: Chip) -> Launch:
    over, step = work.over, QUAD if work.effort <= MOST_VECTOR_EFFORT else 1
    vectors = ceil_div(over.c, step)
    longest = over.pixels * vectors // (BUSY_THREADS * chip.multiprocessors)
    runs = ceil_div(over.w, max(1, min(LONGEST_RUN, longest)))
    calls = countable(over.n * over.h * runs * vectors)
    sizes = vectors, calls, THREADS, ceil_div(over.w, runs), runs
    return _launch(
        work, each_run, Sweep(work.body, work.arguments, over, Width(step), step, *sizes)
    )


def countable(count: int) -> int:
    """Kernels divide and compare positions as 32-bit numbers."""
    if count >= 2**31:
        raise Place("batch").error(
            f"a layer has {count:,} positions, and a GPU's kernels count to {2**31:,}.",
            "Raise subdivisions, or use a smaller batch, width or height.",
        )
    return count


def _launch(work: Elementwise | Runs, entry: Body, job: Sweep) -> Launch:
    flops = work.over.pixels * work.over.c * work.effort
    return Launch(work.body.__name__, entry, job, ceil_div(job.calls, job.per_block), flops)


@device
def each_element(job: Sweep, block: int, shared: Floats) -> None:
    thread = thread_index()
    call = block * job.per_block + thread
    if thread < job.per_block and call < job.calls:
        at, vector = divide(call, job.vectors)
        job.body(job.arguments, locate(job.over, at), lanes(job.width, vector * job.step))


@device
def each_run(job: Sweep, block: int, shared: Floats) -> None:
    over, call = job.over, block * THREADS + thread_index()
    if call < job.calls:
        rest, vector = divide(call, job.vectors)
        row, run = divide(rest, job.runs)
        first = locate(over, row * over.w + run * job.run)
        count = minimum(job.run, over.w - first.x)
        job.body(job.arguments, first, count, lanes(job.width, vector * job.step))

"""CUDA's loop for sums: blocks add up slabs of pixels, and a second launch adds up the slabs.

There are no atomic additions, and the split depends on the shapes alone, so results repeat.
"""

from dataclasses import replace

from numba_darknet.kernels.language import (
    Buffer,
    Floats,
    Lanes,
    Registers,
    Width,
    device,
    divide,
    lanes,
    minimum,
    registers,
    unroll,
)
from numba_darknet.kernels.passes import Body, Sums
from numba_darknet.kernels.records import Fixed, Record
from numba_darknet.kernels.tensor import Extent, Pixel, ceil_div, locate, padded
from numba_darknet.targets.base import Launch
from numba_darknet.targets.cuda.lanewise import countable
from numba_darknet.targets.cuda.words import (
    QUAD,
    THREADS,
    WARP,
    barrier,
    swap_in_warp,
    thread_index,
)

WARPS = THREADS // WARP
# Eight vectors side by side are a whole cache line.
MOST_ACROSS = 8
MOST_BLOCKS = 1024
LEAST_OPERATIONS_PER_THREAD = 32
# More sums than this, of four channels each, no longer fit a thread's registers.
MOST_VECTOR_SUMS = 25


class Partials(Record):
    """Laid out [slab][sum][channel]."""

    data: Floats
    channels: int
    count: Fixed


class Summing(Record):
    """A block adds up `share` pixels for `across` vectors; `groups` blocks cover the channels.

    `finish(results, c, totals)` gets a slab's sums, with `c` moved on by `slab_step` for each slab.
    """

    terms: Body
    arguments: Record
    finish: Body
    results: Record
    over: Extent
    width: Width
    step: Fixed
    count: Fixed
    across: int
    groups: int
    share: int
    slab_step: int


def schedule_sums(work: Sums) -> list[Launch]:
    over = work.over
    step = 1 if work.scalar or work.count > MOST_VECTOR_SUMS else QUAD
    across, groups = _spread(over.c, step)
    least = THREADS // across * ceil_div(LEAST_OPERATIONS_PER_THREAD, work.effort + 2)
    share = max(least, ceil_div(countable(over.pixels), ceil_div(MOST_BLOCKS, groups)))
    slabs, channels = ceil_div(over.pixels, share), padded(over.c, step)
    partials = Partials(Floats(Buffer(slabs * work.count * channels)), channels, work.count)

    terms = work.terms, work.arguments, store_partials, partials
    sizes = across, groups, share, work.count * channels
    job = Summing(*terms, over, Width(step), step, work.count, *sizes)
    first = replace(_launch(work.terms, job, slabs), flops=over.pixels * over.c * work.effort)
    return [first, add_up_partials(partials, slabs, work.finish, work.arguments, step)]


def add_up_partials(
    partials: Partials, slabs: int, finish: Body, results: Record, step: int = QUAD
) -> Launch:
    over = Extent(1, 1, slabs, partials.channels)
    # Where slabs are few, threads side by side do more than threads that share a sum.
    across, groups = _spread(over.c, step, max(MOST_ACROSS, WARP * (slabs <= 4 * WARPS)))
    sizes = across, groups, slabs, 0
    job = Summing(
        add_partials, partials, finish, results, over, Width(step), step, partials.count, *sizes
    )
    return _launch(finish, job, 1)


def _spread(channels: int, step: int, most: int = MOST_ACROSS) -> tuple[int, int]:
    vectors = ceil_div(channels, step)
    across = min(most, 1 << (vectors - 1).bit_length())
    return across, ceil_div(vectors, across)


def _launch(named: Body, job: Summing, slabs: int) -> Launch:
    shared = job.count * (WARPS - 1) * job.across * job.step
    return Launch(named.__name__, sum_slab, job, slabs * job.groups, scratch=shared)


@device
def sum_slab(job: Summing, block: int, shared: Floats) -> None:
    over, thread = job.over, thread_index()
    slab, group = divide(block, job.groups)
    row, column = divide(thread, job.across)
    c = lanes(job.width, (group * job.across + column) * job.step)
    totals = registers(c)
    for k in unroll(job.count):
        totals[k] = 0.0

    down, _ = divide(THREADS, job.across)
    at, end = slab * job.share + row, minimum((slab + 1) * job.share, over.n * over.h * over.w)
    if c.first < over.c:
        turns, _ = divide(end - at + down - 1, down)
        for turn in range(turns):
            job.terms(job.arguments, locate(over, at + turn * down), c, totals, 0)

    _add_up_block(job, totals, shared)
    if row == 0 and c.first < over.c:
        job.finish(job.results, c + slab * job.slab_step, totals)


@device
def _add_up_block(job: Summing, totals: Registers, shared: Floats) -> None:
    """Leaves the block's sums with its first row of threads."""
    distance = job.across
    while distance < WARP:
        for k in unroll(job.count):
            totals[k] += swap_in_warp(totals[k], distance)
        distance *= 2

    warp, lane = divide(thread_index(), WARP)
    line, mine = job.across * job.step, lanes(job.width, lane * job.step)
    if warp > 0 and lane < job.across:
        for k in unroll(job.count):
            shared[((warp - 1) * job.count + k) * line + mine] = totals[k]
    barrier()
    if warp == 0 and lane < job.across:
        for other in range(WARPS - 1):
            for k in unroll(job.count):
                totals[k] += shared[(other * job.count + k) * line + mine]


@device
def store_partials(a: Partials, c: Lanes, totals: Registers) -> None:
    for k in unroll(a.count):
        a.data[k * a.channels + c] = totals[k]


@device
def add_partials(a: Partials, slab: Pixel, c: Lanes, totals: Registers, origin: int) -> None:
    for k in unroll(a.count):
        totals[k] += a.data[(slab.at * a.count + k) * a.channels + c]

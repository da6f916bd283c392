"""The CPU's loops for element-wise work and sums."""

from numba_darknet.kernels.language import (
    Buffer,
    Floats,
    Width,
    device,
    lanes,
    minimum,
    registers,
    unroll,
)
from numba_darknet.kernels.passes import Body, Elementwise, Sums
from numba_darknet.kernels.records import Fixed, Record
from numba_darknet.kernels.tensor import Extent, ceil_div, following, locate, padded
from numba_darknet.targets.base import ALIGNMENT, Launch
from numba_darknet.targets.cpu.machine import Machine
from numba_darknet.targets.cpu.rows import RowLaunch, Span, share_of, slab_of, slabs_for

# Claiming an item costs about as much as some hundred operations.
LEAST_VECTOR_OPERATIONS = 2048
ITEMS_PER_THREAD = 16
# Sums are split by their size alone, so that the number of threads does not change a result.
MOST_SLABS = 64
FINISHING_OPERATIONS = 32
# Pixels summed in registers at a time. Their cache lines are still there for the next channels.
LEAST_CHUNK, CHUNK_FLOATS = 4, 256


class Lanewise(Record):
    """`body` is called for all of `channels` in each pixel."""

    body: Body
    arguments: Record
    over: Extent
    channels: int
    width: Width
    step: Fixed


class Sweep(Record):
    span: Span
    calls: Lanewise


class Summing(Lanewise):
    """`partials` is laid out [slab][sum][channel]. Registers hold the sums of `chunk` pixels."""

    count: Fixed
    partials: Floats
    slabs: int
    chunk: int
    run: int  # the channels that an item finishes
    rebase: Body


def items_for(vector_operations: float, threads: int) -> int:
    """How many items to split work into: one, or a multiple of the threads where it is enough."""
    items = int(min(vector_operations // LEAST_VECTOR_OPERATIONS, threads * ITEMS_PER_THREAD))
    return 1 if threads == 1 else max(1, items - items % threads if items > threads else items)


def schedule_sweep(work: Elementwise, machine: Machine, threads: int) -> Launch:
    over = work.over
    width, channels = _lanes_for(over, machine, work.scalar)
    operations = over.pixels * channels / width.lanes * (work.effort + 2)
    span = Span(0, over.pixels, ceil_div(over.pixels, items_for(operations, threads)))
    job = Sweep(span, Lanewise(work.body, work.arguments, over, channels, width, width.lanes))
    sizes = ceil_div(over.pixels, span.share), over.pixels * over.c * work.effort
    name = work.body.__name__
    return RowLaunch(name, each_pixel, job, *sizes, over=over, locality=work.locality, span=span)


def schedule_sums(work: Sums, machine: Machine, threads: int) -> list[Launch]:
    over = work.over
    width, channels = _lanes_for(over, machine, work.scalar)
    operations = over.pixels * channels // width.lanes * (work.effort + 2)
    slabs = slabs_for(over, min(MOST_SLABS, operations // LEAST_VECTOR_OPERATIONS))
    partials = Floats(Buffer(slabs * work.count * channels))
    chunk = max(LEAST_CHUNK, CHUNK_FLOATS // channels)
    additions = work.count * channels // width.lanes * (slabs + FINISHING_OPERATIONS)
    run = padded(ceil_div(channels, items_for(additions, threads)), ALIGNMENT)

    def job(body: Body) -> Summing:
        calls = body, work.arguments, over, channels, width, width.lanes
        return Summing(*calls, work.count, partials, slabs, chunk, run, work.rebase)

    terms = (
        work.terms.__name__,
        sum_slab,
        job(work.terms),
        slabs,
        over.pixels * over.c * work.effort,
    )
    finish = work.finish.__name__, finish_sums, job(work.finish), ceil_div(channels, run)
    return [
        RowLaunch(*terms, over=over, locality=work.locality, slabs=slabs),
        Launch(*finish, can_wait=work.for_update),
    ]


def _lanes_for(over: Extent, machine: Machine, scalar: bool) -> tuple[Width, int]:
    if scalar:
        return Width(1), over.c
    return machine.width_for(over.c), padded(over.c, machine.granule)


@device
def each_pixel(job: Sweep, item: int, scratch: Floats) -> None:
    calls, (start, count) = job.calls, share_of(job.span, item)
    pixel = locate(calls.over, start)
    for _ in range(count):
        for first in range(0, calls.channels, calls.step):
            calls.body(calls.arguments, pixel, lanes(calls.width, first, calls.channels))
        pixel = following(calls.over, pixel)


@device
def sum_slab(job: Summing, slab: int, scratch: Floats) -> None:
    over, (first_row, end_row) = job.over, slab_of(job.over, slab, job.slabs)
    begin, end = first_row * over.w, end_row * over.w
    partials = job.partials + slab * job.count * job.channels
    for start in range(begin, end, job.chunk):
        corner = locate(over, start)
        for first in range(0, job.channels, job.step):
            c = lanes(job.width, first, job.channels)
            totals, pixel = registers(c), corner
            for k in unroll(job.count):
                totals[k] = 0.0
            for _ in range(minimum(job.chunk, end - start)):
                job.body(job.arguments, pixel, c, totals, begin)
                pixel = following(over, pixel)
            for k in unroll(job.count):
                earlier = partials[k * job.channels + c] if start > begin else 0.0
                partials[k * job.channels + c] = totals[k] + earlier


@device
def finish_sums(job: Summing, item: int, scratch: Floats) -> None:
    for first in range(item * job.run, minimum((item + 1) * job.run, job.channels), job.step):
        c = lanes(job.width, first, job.channels)
        totals, part = registers(c), registers(c)
        for k in unroll(job.count):
            totals[k] = 0.0
        for slab in range(job.slabs):
            for k in unroll(job.count):
                part[k] = job.partials[(slab * job.count + k) * job.channels + c]
            top, end = slab_of(job.over, slab, job.slabs)
            job.rebase(job.arguments, top * job.over.w, (end - top) * job.over.w, c, part)
            for k in unroll(job.count):
                totals[k] += part[k]
        job.body(job.arguments, c, totals)

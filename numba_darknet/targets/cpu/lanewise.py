"""The CPU's loops for element-wise work, runs and sums."""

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
from numba_darknet.kernels.passes import Body, Elementwise, Runs, Sums
from numba_darknet.kernels.records import Fixed, Record
from numba_darknet.kernels.tensor import Extent, ceil_div, following, locate, padded
from numba_darknet.targets.base import Launch
from numba_darknet.targets.cpu.machine import Machine

# Claiming an item costs about as much as some hundred operations.
LEAST_VECTOR_OPERATIONS = 2048
ITEMS_PER_THREAD = 16
# Sums are split by their size alone, so that the number of threads does not change a result.
MOST_SLABS = 32
# Pixels summed in registers at a time. Their cache lines are still there for the next channels.
CHUNK = 16


class Sweep(Record):
    """Item i covers `share` pixels, or rows, and all of `channels` in each."""

    body: Body
    arguments: Record
    over: Extent
    share: int
    channels: int
    width: Width
    step: Fixed


class Summing(Sweep):
    """`partials` is laid out [slab][sum][channel]."""

    count: Fixed
    partials: Floats
    slabs: int


def items_for(vector_operations: float, threads: int) -> int:
    """How many items to split work into: one, or a multiple of the threads where it is enough."""
    items = int(min(vector_operations // LEAST_VECTOR_OPERATIONS, threads * ITEMS_PER_THREAD))
    return 1 if threads == 1 else max(1, items - items % threads if items > threads else items)


def schedule_sweep(work: Elementwise | Runs, machine: Machine, threads: int) -> Launch:
    over = work.over
    width, channels = _lanes_for(over, machine, isinstance(work, Elementwise) and work.scalar)
    units = over.pixels if isinstance(work, Elementwise) else over.n * over.h
    operations = over.pixels * channels / width.lanes * (work.effort + 2)
    share = ceil_div(units, items_for(operations, threads))
    job = Sweep(work.body, work.arguments, over, share, channels, width, width.lanes)
    entry = each_pixel if isinstance(work, Elementwise) else each_row
    flops = over.pixels * over.c * work.effort
    return Launch(work.body.__name__, entry, job, ceil_div(units, share), flops)


def schedule_sums(work: Sums, machine: Machine) -> list[Launch]:
    over = work.over
    width, channels = _lanes_for(over, machine, work.scalar)
    operations = over.pixels * channels // width.lanes * (work.effort + 2)
    wanted = min(MOST_SLABS, max(1, operations // LEAST_VECTOR_OPERATIONS))
    share = ceil_div(over.pixels, 1 << wanted.bit_length() - 1)
    slabs = ceil_div(over.pixels, share)
    partials = Floats(Buffer(slabs * work.count * channels))

    def job(body: Body) -> Summing:
        sweep = body, work.arguments, over, share, channels, width, width.lanes
        return Summing(*sweep, work.count, partials, slabs)

    flops = over.pixels * over.c * work.effort
    return [
        Launch(work.terms.__name__, sum_slab, job(work.terms), slabs, flops),
        Launch(work.finish.__name__, finish_sums, job(work.finish), 1),
    ]


def _lanes_for(over: Extent, machine: Machine, scalar: bool) -> tuple[Width, int]:
    if scalar:
        return Width(1), over.c
    return machine.width_for(over.c), padded(over.c, machine.granule)


@device
def each_pixel(job: Sweep, item: int, scratch: Floats) -> None:
    over = job.over
    pixel = locate(over, item * job.share)
    for _ in range(minimum(job.share, over.n * over.h * over.w - pixel.at)):
        for first in range(0, job.channels, job.step):
            job.body(job.arguments, pixel, lanes(job.width, first, job.channels))
        pixel = following(over, pixel)


@device
def each_row(job: Sweep, item: int, scratch: Floats) -> None:
    over = job.over
    for row in range(item * job.share, minimum((item + 1) * job.share, over.n * over.h)):
        pixel = locate(over, row * over.w)
        for first in range(0, job.channels, job.step):
            job.body(job.arguments, pixel, over.w, lanes(job.width, first, job.channels))


@device
def sum_slab(job: Summing, slab: int, scratch: Floats) -> None:
    over, begin = job.over, slab * job.share
    end = minimum(begin + job.share, over.n * over.h * over.w)
    partials = job.partials + slab * job.count * job.channels
    for start in range(begin, end, CHUNK):
        corner = locate(over, start)
        for first in range(0, job.channels, job.step):
            c = lanes(job.width, first, job.channels)
            totals, pixel = registers(c), corner
            for k in unroll(job.count):
                totals[k] = 0.0
            for _ in range(minimum(CHUNK, end - start)):
                job.body(job.arguments, pixel, c, totals)
                pixel = following(over, pixel)
            for k in unroll(job.count):
                earlier = partials[k * job.channels + c] if start > begin else 0.0
                partials[k * job.channels + c] = totals[k] + earlier


@device
def finish_sums(job: Summing, item: int, scratch: Floats) -> None:
    for first in range(0, job.channels, job.step):
        c = lanes(job.width, first, job.channels)
        totals = registers(c)
        for k in unroll(job.count):
            totals[k] = job.partials[k * job.channels + c]
        for slab in range(1, job.slabs):
            for k in unroll(job.count):
                totals[k] += job.partials[(slab * job.count + k) * job.channels + c]
        job.body(job.arguments, c, totals)

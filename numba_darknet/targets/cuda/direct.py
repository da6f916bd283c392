"""CUDA's product for thin sources, such as a planar picture or small groups of channels.

There is too little depth to pay for shared memory. Each thread sums a few pixels of one narrow
panel straight from the caches, and reads the source one value at a time, so any layout will do.
"""

from numba_darknet.kernels.language import Floats, device, divide, lanes, registers, unroll
from numba_darknet.kernels.panels import Panels, first_channel, packed_filters
from numba_darknet.kernels.passes import Body, Filters, Product, Source, Window
from numba_darknet.kernels.records import Record
from numba_darknet.kernels.tensor import Extent, ceil_div, locate
from numba_darknet.targets.base import Launch, Scheduled
from numba_darknet.targets.cuda.chip import Chip
from numba_darknet.targets.cuda.lanewise import countable, schedule_elementwise
from numba_darknet.targets.cuda.words import QUAD, THREADS, integers, thread_index, within

PIXELS, VECTORS = 4, 2
COLUMNS = VECTORS * QUAD
# A thread's pixels lie this far apart, so that neighbouring threads read neighbouring values.
SPACING = 32


class Direct(Record):
    finish: Body
    arguments: Record
    over: Extent
    source: Source
    window: Window
    filters: Filters
    panels: Panels


def schedule_direct(work: Product, chip: Chip) -> Scheduled:
    panels, packing = packed_filters(work.filters, work.window, COLUMNS, chunk=1)
    operands = work.source, work.window, work.filters, panels
    job = Direct(work.finish, work.arguments, work.over, *operands)
    threads = ceil_div(countable(work.over.pixels), PIXELS * SPACING) * SPACING * panels.count
    blocks = ceil_div(countable(threads), THREADS)
    launch = Launch(f"{work.finish.__name__} direct", multiply_directly, job, blocks, work.flops)
    return Scheduled([launch], [schedule_elementwise(packing, chip)])


@device
def multiply_directly(job: Direct, block: int, shared: Floats) -> None:
    over, source, window, panels = job.over, job.source, job.window, job.panels
    rest, panel = divide(block * THREADS + thread_index(), panels.count)
    bundle, offset = divide(rest, SPACING)
    first = bundle * PIXELS * SPACING + offset

    totals, tops, lefts, corners = registers(lanes(4, 0)), integers(), integers(), integers()
    heights = integers()
    for i in unroll(PIXELS):
        pixel = locate(over, first + i * SPACING)
        tops[i] = pixel.y * window.stride_y - window.pad_y
        lefts[i] = pixel.x * window.stride_x - window.pad_x
        corner = (tops[i] * source.w + lefts[i]) * source.pixel_step
        corners[i] = pixel.image * source.image_step + corner
        heights[i] = source.h if pixel.image < over.n else 0
        for vector in unroll(VECTORS):
            totals[i * VECTORS + vector] = 0.0

    x = source.data + first_channel(job.filters, panels, panel) * source.channel_step
    weights = panels.data + panel * panels.taps_y * panels.taps_x * panels.depth * COLUMNS
    for ty in range(window.size_y):
        for tx in range(window.size_x):
            dy, dx = ty * window.dilation_y, tx * window.dilation_x
            values = x + (dy * source.w + dx) * source.pixel_step
            for _ in range(panels.depth):
                for i in unroll(PIXELS):
                    inside = within(tops[i] + dy, heights[i]) & within(lefts[i] + dx, source.w)
                    value = values[corners[i]] if inside else 0.0
                    for vector in unroll(VECTORS):
                        totals[i * VECTORS + vector] += value * weights[lanes(4, QUAD * vector)]
                values, weights = values + source.channel_step, weights + COLUMNS

    for i in unroll(PIXELS):
        for vector in unroll(VECTORS):
            at, column = first + i * SPACING, panel * COLUMNS + QUAD * vector
            if at < over.n * over.h * over.w and column < over.c:
                job.finish(job.arguments, at, lanes(4, column), totals[i * VECTORS + vector])

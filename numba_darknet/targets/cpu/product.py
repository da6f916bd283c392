"""The CPU's implicit matrix product: a register tile of pixels times one panel of filters.

An item first lists where each tap of each of its pixels starts, with padding pointing at zeros.
So tiles run across row ends and images, and the inner loop knows nothing of borders.
"""

from numba_darknet.kernels.language import (
    Buffer,
    Floats,
    Registers,
    Words,
    device,
    divide,
    lanes,
    minimum,
    registers,
    unroll,
)
from numba_darknet.kernels.panels import Panels, first_channel, packed_filters
from numba_darknet.kernels.passes import Body, Filters, Product, Source, Window
from numba_darknet.kernels.records import Fixed, Record
from numba_darknet.kernels.tensor import Extent, ceil_div, locate, padded
from numba_darknet.targets.base import Launch, Scheduled
from numba_darknet.targets.cpu.lanewise import items_for, schedule_sweep
from numba_darknet.targets.cpu.machine import Machine
from numba_darknet.targets.cpu.tiles import Tile, choose_tile, paired
from numba_darknet.targets.cpu.words import as_words, distance

# An item's source pixels are read once for each panel, so they should stay in a cache: the first
# level if the filters are few, else the second, beside one panel.
NEAR_FLOATS = 4096
FAR_SHARE, FEW_FILTERS_SHARE = 3 / 8, 1 / 4
MOST_TABLE_ENTRIES = 2048
# A first layer has so few channels that a loop over them would cost more than the arithmetic.
MOST_UNROLLED_DEPTH = 4


class Multiplication(Record):
    """An item is one of `blocks` blocks of `block` pixels, times `group` panels."""

    finish: Body
    arguments: Record
    over: Extent
    source: Source
    window: Window
    filters: Filters
    panels: Panels
    zeros: Floats
    tile: Tile
    channels: int
    block: int
    blocks: int
    group: int
    groups: int
    by_filters: int
    planar: bool
    unrolled_depth: Fixed


def schedule_product(work: Product, machine: Machine, threads: int) -> Scheduled:
    over, source, window = work.over, work.source, work.window
    tile = choose_tile(machine, work.filters, lambda rows, depth: padded(over.pixels, rows) * depth)
    tile = paired(tile, padded(over.c, machine.granule))
    panels, packing = packed_filters(work.filters, window, tile.columns)

    filter_floats = panels.count * panels.rows * panels.columns
    items = items_for(over.pixels * (filter_floats + 8 * over.c) / machine.width.lanes / 2, threads)
    cache_floats = machine.level_2_bytes // 4
    few = filter_floats <= FEW_FILTERS_SHARE * cache_floats
    budget = NEAR_FLOATS if few else int(FAR_SHARE * cache_floats)
    per_pixel = source.c * max(1, min(window.taps, window.stride_y * window.stride_x))
    most = max(1, min(budget // per_pixel, MOST_TABLE_ENTRIES // max(1, window.taps)))
    blocks = ceil_div(over.pixels, padded(most, tile.rows))
    # Threads split what is larger, so that each brings only its own half into its cache.
    by_filters = filter_floats > source.pixels * source.c and panels.count >= threads
    if not by_filters:
        blocks = padded(max(blocks, items), threads if items > 1 else 1)
    block = padded(ceil_div(over.pixels, blocks), tile.rows)
    blocks = ceil_div(over.pixels, block)
    groups = padded(ceil_div(items, blocks), threads) if by_filters and items > 1 else 1
    group = ceil_div(panels.count, groups)
    groups = ceil_div(panels.count, group)

    planar = source.channel_step != 1
    job = Multiplication(
        work.finish,
        work.arguments,
        over,
        source,
        window,
        work.filters,
        panels,
        zeros=Floats(Buffer(source.c * source.channel_step, persistent=True)),
        tile=tile,
        channels=padded(over.c, machine.granule),
        block=block,
        blocks=blocks,
        group=group,
        groups=groups,
        by_filters=by_filters,
        planar=planar,
        unrolled_depth=panels.depth if planar and panels.depth <= MOST_UNROLLED_DEPTH else 0,
    )
    name = f"{work.finish.__name__} {tile.rows}x{tile.columns}"
    launch = Launch(name, multiply, job, blocks * groups, work.flops, 2 * window.taps * block)
    return Scheduled([launch], [schedule_sweep(packing, machine, threads)])


@device
def multiply(job: Multiplication, item: int, scratch: Floats) -> None:
    over, panels, tile = job.over, job.panels, job.tile
    if job.by_filters:
        group, block = divide(item, job.blocks)
    else:
        block, group = divide(item, job.groups)
    first = block * job.block
    count = minimum(job.block, over.n * over.h * over.w - first)
    table, taps = as_words(scratch), panels.taps_y * panels.taps_x
    _list_sources(job, first, count, table)

    totals = registers(lanes(tile.width, 0))
    step = job.source.channel_step if job.planar else 1
    columns = tile.vectors * tile.lanes
    for panel in range(group * job.group, minimum((group + 1) * job.group, panels.count)):
        x = job.source.data + first_channel(job.filters, panels, panel) * step
        for start in range(0, count, tile.rows):
            for slot in unroll(tile.rows * tile.vectors):
                totals[slot] = 0.0
            weights = panels.data + panel * taps * panels.depth * columns
            for tap in range(taps):
                sources = table + (tap * job.block + start)
                if job.unrolled_depth:
                    for k in unroll(job.unrolled_depth):
                        _add_outer_product(
                            tile, totals, x, sources, k * step, weights + k * columns
                        )
                else:
                    for k in range(panels.depth):
                        _add_outer_product(
                            tile, totals, x, sources, k * step, weights + k * columns
                        )
                weights += panels.depth * columns
            for vector in unroll(tile.vectors):
                column = panel * columns + vector * tile.lanes
                if column < job.channels:
                    c = lanes(tile.width, column, job.channels)
                    for row in unroll(tile.rows):
                        if start + row < count:
                            total = totals[row * tile.vectors + vector]
                            job.finish(job.arguments, first + start + row, c, total)


@device
def _add_outer_product(
    tile: Tile, totals: Registers, x: Floats, sources: Words, channel: int, weights: Floats
) -> None:
    for row in unroll(tile.rows):
        value = (x + sources[row])[channel]
        for vector in unroll(tile.vectors):
            weight = weights[lanes(tile.width, vector * tile.lanes)]
            totals[row * tile.vectors + vector] += value * weight


@device
def _list_sources(job: Multiplication, first: int, count: int, table: Words) -> None:
    """Fills `table[tap][pixel of the block]` with offsets from the source's start."""
    source, window = job.source, job.window
    outside, done = distance(source.data, job.zeros), 0
    while done < count:
        pixel = locate(job.over, first + done)
        run = minimum(count - done, job.over.w - pixel.x)
        entries = table + done
        for ty in range(window.size_y):
            y = pixel.y * window.stride_y - window.pad_y + ty * window.dilation_y
            row_width = source.w if 0 <= y < source.h else 0
            for tx in range(window.size_x):
                x = pixel.x * window.stride_x - window.pad_x + tx * window.dilation_x
                offset = pixel.image * source.image_step + (y * source.w + x) * source.pixel_step
                low, high = 0, run
                while high > 0 and x + (high - 1) * window.stride_x >= row_width:
                    high -= 1
                    entries[high] = outside
                while low < high and x + low * window.stride_x < 0:
                    entries[low] = outside
                    low += 1
                step = window.stride_x * source.pixel_step
                offset += low * step
                for i in range(low, high):
                    entries[i] = offset
                    offset += step
                entries += job.block
        done += run
    for tap in range(window.size_y * window.size_x):
        for i in range(count, minimum(job.block, count + job.tile.rows)):
            table[tap * job.block + i] = outside

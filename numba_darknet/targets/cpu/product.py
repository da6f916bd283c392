"""The CPU's implicit matrix product: a register tile of pixels times one panel of filters."""

from numba_darknet.kernels.language import (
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
from numba_darknet.kernels.passes import Body, Filters, Product
from numba_darknet.kernels.records import Fixed, Record
from numba_darknet.kernels.tensor import ceil_div, padded
from numba_darknet.targets.base import Launch, Scheduled
from numba_darknet.targets.cpu.lanewise import items_for, schedule_sweep
from numba_darknet.targets.cpu.machine import Machine
from numba_darknet.targets.cpu.taps import Reach, list_tap
from numba_darknet.targets.cpu.tiles import Tile, choose_tile, paired
from numba_darknet.targets.cpu.words import as_words

# An item's source pixels are read once for each panel, so they should stay in a cache: the first
# level if the filters take only a small share of the second, else a share of the second.
NEAR_FLOATS = 4096
FAR_SHARE, FEW_FILTERS_SHARE = 3 / 8, 1 / 4
MOST_TABLE_ENTRIES = 2048
# A first layer has so few channels that a loop over them would cost more than the arithmetic.
MOST_UNROLLED_DEPTH = 4


class Factors(Record):
    """An item is one of `blocks` blocks of `block` pixels, times one of `groups` runs of panels."""

    reach: Reach
    filters: Filters
    panels: Panels
    block: int
    blocks: int
    groups: int
    by_filters: int


class Kernel(Record):
    """What the inner loop is compiled for."""

    tile: Tile
    planar: bool
    unrolled_depth: Fixed


class Multiplication(Record):
    finish: Body
    arguments: Record
    factors: Factors
    kernel: Kernel
    channels: int


def schedule_product(work: Product, machine: Machine, threads: int) -> Scheduled:
    over, source, window = work.over, work.source, work.window
    channels = padded(over.c, machine.granule)
    tile = choose_tile(machine, work.filters, lambda rows, depth: padded(over.pixels, rows) * depth)
    tile = paired(tile, channels)
    panels, packing = packed_filters(work.filters, window, tile.columns)

    filter_floats = panels.count * panels.rows * panels.columns
    items = items_for(over.pixels * (filter_floats + 8 * over.c) / machine.width.lanes / 2, threads)
    blocks = ceil_div(over.pixels, padded(_most_pixels(work, filter_floats, machine), tile.rows))
    # Threads split what is larger, so that each brings only its own share into its cache.
    by_filters = filter_floats > source.pixels * source.c and panels.count >= threads
    if not by_filters:
        blocks = padded(max(blocks, items), threads if items > 1 else 1)
    block = padded(ceil_div(over.pixels, blocks), tile.rows)
    blocks = ceil_div(over.pixels, block)
    groups = ceil_div(min(items, threads), blocks)
    if by_filters and items > 1:
        groups = padded(ceil_div(items, blocks), threads)
    groups = min(groups, panels.count)

    reach, planar = Reach.of(source, window, over), source.channel_step != 1
    factors = Factors(reach, work.filters, panels, block, blocks, groups, by_filters)
    unrolled = panels.depth if planar and panels.depth <= MOST_UNROLLED_DEPTH else 0
    job = Multiplication(
        work.finish, work.arguments, factors, Kernel(tile, planar, unrolled), channels
    )
    name = f"{work.finish.__name__} {tile.rows}x{tile.columns}"
    launch = Launch(name, multiply, job, blocks * groups, work.flops, 2 * window.taps * block)
    return Scheduled([launch], [schedule_sweep(packing, machine, threads)])


def _most_pixels(work: Product, filter_floats: int, machine: Machine) -> int:
    window, cache_floats = work.window, machine.level_2_bytes // 4
    few_filters = filter_floats <= FEW_FILTERS_SHARE * cache_floats
    budget = NEAR_FLOATS if few_filters else int(FAR_SHARE * cache_floats)
    per_pixel = work.source.c * max(1, min(window.taps, window.stride_y * window.stride_x))
    return max(1, min(budget // per_pixel, MOST_TABLE_ENTRIES // max(1, window.taps)))


@device
def multiply(job: Multiplication, item: int, scratch: Floats) -> None:
    # Numba compiles this for every `finish`, so all else is in functions that variants share.
    tile, table = job.kernel.tile, as_words(scratch)
    first, count, first_panel, end_panel = _begin(job.factors, item, table)
    totals = registers(lanes(tile.width, 0))
    for panel in range(first_panel, end_panel):
        channel = first_channel(job.factors.filters, job.factors.panels, panel)
        for start in range(0, count, tile.rows):
            _sum_tile(job.factors, job.kernel, panel, channel, table + start, totals)
            for vector in unroll(tile.vectors):
                column = (panel * tile.vectors + vector) * tile.lanes
                if column < job.channels:
                    c = lanes(tile.width, column, job.channels)
                    for row in unroll(tile.rows):
                        if start + row < count:
                            total = totals[row * tile.vectors + vector]
                            job.finish(job.arguments, first + start + row, c, total)


@device
def _begin(a: Factors, item: int, table: Words) -> tuple[int, int, int, int]:
    """Fills `table[tap][pixel]`. Returns the item's first pixel, their count, and its panels."""
    over, panels = a.reach.over, a.panels
    if a.by_filters:
        group, block = divide(item, a.blocks)
    else:
        block, group = divide(item, a.groups)
    first = block * a.block
    count = minimum(a.block, over.n * over.h * over.w - first)
    for tap in range(panels.taps_y * panels.taps_x):
        entries = table + tap * a.block
        list_tap(a.reach, tap, first, count, entries)
        for surplus in range(count, a.block):  # rows of the last tile that are never finished
            entries[surplus] = entries[0]
    first_panel, _ = divide(group * panels.count, a.groups)
    end_panel, _ = divide((group + 1) * panels.count, a.groups)
    return first, count, first_panel, end_panel


@device
def _sum_tile(
    a: Factors, kernel: Kernel, panel: int, channel: int, sources: Words, totals: Registers
) -> None:
    tile, panels, source = kernel.tile, a.panels, a.reach.source
    taps, columns = panels.taps_y * panels.taps_x, tile.vectors * tile.lanes
    step = source.channel_step if kernel.planar else 1
    x, weights = source.data + channel * step, panels.data + panel * taps * panels.depth * columns
    for slot in unroll(tile.rows * tile.vectors):
        totals[slot] = 0.0
    for _ in range(taps):
        if kernel.unrolled_depth:
            for k in unroll(kernel.unrolled_depth):
                _add_outer_product(tile, totals, x, sources, k * step, weights + k * columns)
        else:
            for k in range(panels.depth):
                _add_outer_product(tile, totals, x, sources, k * step, weights + k * columns)
        sources, weights = sources + a.block, weights + panels.depth * columns


@device
def _add_outer_product(
    tile: Tile, totals: Registers, x: Floats, sources: Words, channel: int, weights: Floats
) -> None:
    for row in unroll(tile.rows):
        value = (x + sources[row])[channel]
        for vector in unroll(tile.vectors):
            weight = weights[lanes(tile.width, vector * tile.lanes)]
            totals[row * tile.vectors + vector] += value * weight

"""The CPU's implicit matrix product: a register tile of pixels times one panel of filters."""

from dataclasses import replace

from numba_darknet.kernels.language import (
    Floats,
    Registers,
    Words,
    device,
    divide,
    lanes,
    registers,
    unroll,
)
from numba_darknet.kernels.panels import Panels, first_channel, packed_filters
from numba_darknet.kernels.passes import Body, Filters, Product
from numba_darknet.kernels.records import Record
from numba_darknet.kernels.tensor import ceil_div, padded
from numba_darknet.targets.base import Scheduled
from numba_darknet.targets.cpu.dots import FMA, Dot
from numba_darknet.targets.cpu.lanewise import items_for, schedule_sweep
from numba_darknet.targets.cpu.machine import Machine
from numba_darknet.targets.cpu.rows import RowLaunch, Span, share_of
from numba_darknet.targets.cpu.taps import Reach, list_tap
from numba_darknet.targets.cpu.tiles import Tile, add_to_row, choose_tile, finish_tile, paired
from numba_darknet.targets.cpu.words import as_words

# An item's source pixels are read once for each panel, so they should stay in a cache: the first
# level if the filters take only a small share of the second, else a share of the second.
NEAR_FLOATS = 4096
FAR_SHARE, FEW_FILTERS_SHARE = 3 / 8, 1 / 4
MOST_TABLE_ENTRIES = 2048


class Factors(Record):
    """An item is one of `blocks` shares of the pixels, times one of `groups` runs of panels.

    With `pointwise`, all whole tiles have the same list of taps, counted from their first pixel.
    """

    reach: Reach
    filters: Filters
    panels: Panels
    blocks: int
    groups: int
    by_filters: int
    pointwise: int
    tile: Tile
    planar: bool


class Multiplication(Record):
    span: Span
    finish: Body
    arguments: Record
    factors: Factors
    channels: int


def schedule_product(work: Product, machine: Machine, threads: int) -> Scheduled:
    tile = tile_for(work, machine, FMA)
    panels, packing = packed_filters(work.filters, work.window, tile.columns)
    reach = Reach.of(work.source, work.window, work.over)
    launch = product_launch(work, reach, panels, tile, machine, threads)
    return Scheduled([launch], [schedule_sweep(packing, machine, threads)])


def tile_for(work: Product, machine: Machine, kind: Dot) -> Tile:
    over = work.over
    tile = choose_tile(
        machine, work.filters, lambda rows, depth: padded(over.pixels, rows) * depth, kind
    )
    return paired(tile, padded(over.c, machine.granule))


def product_launch(
    work: Product, reach: Reach, panels: Panels, tile: Tile, machine: Machine, threads: int
) -> RowLaunch:
    """`reach` and `panels` hold the work's source and filters in the numbers of the tile's dot."""
    over, source, window = work.over, reach.source, work.window
    filter_floats = panels.count * panels.rows * panels.columns
    items = items_for(over.pixels * (filter_floats + 8 * over.c) / machine.width.lanes / 2, threads)
    most = _most_pixels(reach, filter_floats, machine)
    if tile.dot.matrix:  # each item copies the taps of its pixels
        items, most = min(items, threads), ceil_div(most, 1 + window.taps // 3)
    blocks = ceil_div(over.pixels, padded(most, tile.rows))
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

    planar, channels = source.channel_step != 1, padded(over.c, machine.granule)
    split, span = (blocks, groups, by_filters), Span(0, over.pixels, block)
    # Only the panels are read, and a plan keeps every buffer that a launch names.
    shape = replace(work.filters, data=Floats(), scale=Floats())
    factors = Factors(reach, shape, panels, *split, reach.is_pointwise, tile, planar)
    return RowLaunch(
        f"{work.finish.__name__} {tile.rows}x{tile.columns}{tile.dot.suffix}",
        multiply,
        Multiplication(span, work.finish, work.arguments, factors, channels),
        blocks * groups,
        work.flops,
        scratch=2 * window.taps * block,
        numbers=tile.dot.weight,
        over=over,
        locality=None if by_filters else work.locality,
        span=span,
        items_each=groups,
        filter_floats=filter_floats,
    )


def _most_pixels(reach: Reach, filter_floats: int, machine: Machine) -> int:
    window, cache_floats = reach.window, machine.level_2_bytes // 4
    few_filters = filter_floats <= FEW_FILTERS_SHARE * cache_floats
    budget = NEAR_FLOATS if few_filters else int(FAR_SHARE * cache_floats)
    per_pixel = reach.source.c * max(1, min(window.taps, window.stride_y * window.stride_x))
    return max(1, min(budget // per_pixel, MOST_TABLE_ENTRIES // max(1, window.taps)))


@device
def multiply(job: Multiplication, item: int, scratch: Floats) -> None:
    # Numba compiles this for every `finish`, so all else is in functions that variants share.
    a, table = job.factors, as_words(scratch)
    first, count, first_panel, end_panel = begin_item(a, job.span, item, table)
    tile, source, totals = a.tile, a.reach.source, registers(lanes(a.tile.width, 0))
    step = source.channel_step if a.planar else 1
    for panel in range(first_panel, end_panel):
        data = source.data + first_channel(a.filters, a.panels, panel) * step
        for start in range(0, count, tile.rows):
            x, entries = data, table + start
            if a.pointwise:
                x += (first + start) * source.pixel_step
                entries = table if start + tile.rows < count else entries
            _sum_tile(a, panel, x, entries, job.span.share, totals)
            place = first + start, count - start, panel * tile.vectors * tile.lanes, job.channels
            finish_tile(job.finish, job.arguments, tile, totals, place)


@device
def begin_item(a: Factors, span: Span, item: int, table: Words) -> tuple[int, int, int, int]:
    """Fills `table[tap][pixel]`. Returns the item's first pixel, their count, and its panels."""
    panels, rows = a.panels, a.tile.rows
    if a.by_filters:
        group, block = divide(item, a.blocks)
    else:
        block, group = divide(item, a.groups)
    first, count = share_of(span, block)
    last_tile = count - 1 - divide(count - 1, rows)[1]
    # The last tile's surplus rows repeat a real one, and are never finished.
    if a.pointwise:
        for row in range(rows):
            table[row] = row * a.reach.source.pixel_step
            table[last_tile + row] = table[row if last_tile + row < count else 0]
    else:
        for tap in range(panels.taps_y * panels.taps_x):
            entries = table + tap * span.share
            list_tap(a.reach, tap, first, count, entries)
            for surplus in range(count, last_tile + rows):
                entries[surplus] = entries[0]
    first_panel, _ = divide(group * panels.count, a.groups)
    end_panel, _ = divide((group + 1) * panels.count, a.groups)
    return first, count, first_panel, end_panel


@device
def _sum_tile(
    a: Factors, panel: int, x: Floats, sources: Words, tap_step: int, totals: Registers
) -> None:
    tile, panels = a.tile, a.panels
    taps, columns = panels.taps_y * panels.taps_x, tile.vectors * tile.lanes
    step = a.reach.source.channel_step if a.planar else 1
    weights = panels.data + panel * taps * panels.depth * columns
    for slot in unroll(tile.rows * tile.vectors):
        totals[slot] = 0.0
    for _ in range(taps):
        for k in range(panels.depth):
            add_outer_product(tile, totals, x, sources, k * step, weights)
            weights += columns
        sources += tap_step


@device
def add_outer_product(
    tile: Tile, totals: Registers, x: Floats, sources: Words, channel: int, weights: Floats
) -> None:
    for row in unroll(tile.rows):
        add_to_row(tile, totals, row, (x + sources[row])[channel], weights)

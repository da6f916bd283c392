"""The CPU's weight gradient: the product of a few source channels and a panel, summed over pixels.

Both operands step from pixel to pixel, often by a power of two, which caches take badly. So an item
copies a chunk of each into its scratch memory first, which also settles padding and strides.
Thin tensors are read where they lie.
"""

from dataclasses import replace

from numba_darknet.kernels.language import (
    Floats,
    device,
    divide,
    lanes,
    minimum,
    registers,
    unroll,
)
from numba_darknet.kernels.panels import Panels, first_channel, gradient_panels, panel_depth
from numba_darknet.kernels.passes import FilterGradient, Filters
from numba_darknet.kernels.records import Record
from numba_darknet.kernels.tensor import Tensor, ceil_div, padded
from numba_darknet.targets.base import ALIGNMENT, Launch
from numba_darknet.targets.cpu.lanewise import schedule_sweep
from numba_darknet.targets.cpu.machine import Machine
from numba_darknet.targets.cpu.rows import RowLaunch, slab_of, slabs_for
from numba_darknet.targets.cpu.taps import Reach, list_tap
from numba_darknet.targets.cpu.tiles import Tile, choose_tile
from numba_darknet.targets.cpu.words import as_words

CHUNK = 128
TABLE_FLOATS = 2 * CHUNK  # scratch memory starts with one tap's offsets
# An item's share of the gradient. With both copies of a chunk it fits the second-level cache.
MOST_ROWS, MOST_COLUMNS = 192, 128
# Pixels are split by the shapes alone, so that the number of threads does not change a result.
WANTED_ITEMS = 32
LEAST_PIXELS = 512
# The longest pixel step of a thin tensor, and the floats in a chunk of two such.
THIN, THIN_CHUNK_FLOATS = 240, 6144


class Accumulation(Record):
    """An item sums a slab of pixels into `block` rows (tap and channel) of `group` panels."""

    reach: Reach
    delta: Tensor
    filters: Filters
    panels: Panels
    tile: Tile
    channels: int
    chunk: int
    block: int
    blocks: int
    group: int
    groups: int
    line: int
    copies_source: int
    copies_delta: int


def copies_for(terms: int, least: int, items: int) -> int:
    """Into how many copies to sum a gradient that is already split into `items`."""
    return 1 << max(1, min(WANTED_ITEMS // items, terms // least)).bit_length() - 1


def finer(
    rows: int, panels: int, block: int, group: int, granule: int, columns: int, items: int
) -> tuple[int, int]:
    """Halves an item's rows or panels until there are that many items. No sum changes by it."""
    while ceil_div(rows, block) * ceil_div(panels, group) < items and (
        block > granule or group > 1
    ):
        if group > 1 and (group * columns >= block or block <= granule):
            group = ceil_div(group, 2)
        else:
            block = padded(block // 2, granule)
    return block, group


def schedule_filter_gradient(
    work: FilterGradient, machine: Machine, threads: int, split: bool
) -> list[Launch]:
    """With `split`, parts of the pixels are summed into copies of the gradient at once."""
    filters, window, pixels = work.gradient, work.window, work.delta.pixels
    tile = choose_tile(machine, filters, lambda rows, depth: padded(window.taps * depth, rows))
    rows = window.taps * panel_depth(filters, tile.columns)
    panel_count = ceil_div(filters.columns, tile.columns)

    block = padded(ceil_div(rows, ceil_div(rows, MOST_ROWS)), tile.rows)
    # Panels share a copy of the source only if they meet the same channels.
    most_panels = MOST_COLUMNS // tile.columns if filters.group_depth == filters.depth else 1
    group = ceil_div(panel_count, ceil_div(panel_count, most_panels))
    blocks, groups = ceil_div(rows, block), ceil_div(panel_count, group)
    slabs = slabs_for(work.delta, copies_for(pixels, LEAST_PIXELS, blocks * groups) if split else 1)
    panels, unpacking = gradient_panels(filters, window, tile.columns, slabs)
    wanted = threads // slabs
    block, group = finer(rows, panel_count, block, group, tile.rows, tile.columns, wanted)
    blocks, groups = ceil_div(rows, block), ceil_div(panel_count, group)

    reach, delta = Reach.of(work.source, window, work.delta), work.delta
    channels, steps = padded(delta.c, machine.granule), (work.source.pixel_step, delta.step)
    thin = max(steps) <= THIN and filters.group_depth == filters.depth and reach.is_pointwise
    overrun = panel_count * tile.columns - channels > ALIGNMENT  # of the last pixel's last panel
    chunk = min(CHUNK, THIN_CHUNK_FLOATS // sum(steps) + 16) if thin else CHUNK
    line = padded(block, tile.lanes) + tile.lanes  # copies run over by up to a vector
    sizes = channels, chunk, block, blocks, group, groups, line, not thin, overrun or not thin
    summing = RowLaunch(
        f"filter_gradient {tile.rows}x{tile.columns}",
        accumulate,
        Accumulation(reach, delta, filters, panels, tile, *sizes),
        slabs * blocks * groups,
        work.flops,
        scratch=TABLE_FLOATS + CHUNK * (line + group * tile.columns),
        over=delta.extent,
        locality=work.locality,
        slabs=slabs,
        items_each=blocks * groups,
    )
    return [summing, replace(schedule_sweep(unpacking, machine, threads), can_wait=True)]


@device
def accumulate(job: Accumulation, item: int, scratch: Floats) -> None:
    panels, tile, delta = job.panels, job.tile, job.delta
    rest, block = divide(item, job.blocks)
    copy, group = divide(rest, job.groups)
    rows, columns = panels.taps_y * panels.taps_x * panels.depth, tile.vectors * tile.lanes
    first_row, first_panel = block * job.block, group * job.group
    row_count = minimum(job.block, rows - first_row)
    panel_count = minimum(job.group, panels.count - first_panel)
    top, bottom = slab_of(job.reach.over, copy, panels.copies)
    begin, end, source = top * delta.w, bottom * delta.w, job.reach.source

    line = job.line if job.copies_source else source.pixel_step
    delta_line, panel_step = delta.step, columns
    if job.copies_delta:
        delta_line, panel_step = columns, CHUNK * columns
    totals = registers(lanes(tile.width, 0))
    for start in range(begin, end, job.chunk):
        count = minimum(job.chunk, end - start)
        sources = source.data + (start * line + first_row)
        deltas = delta.data + (start * delta_line + first_panel * columns)
        if job.copies_source:
            sources = scratch + TABLE_FLOATS
            _copy_sources(job, start, count, first_panel, first_row, row_count, scratch)
        if job.copies_delta:
            deltas = scratch + (TABLE_FLOATS + CHUNK * job.line)
            _copy_deltas(job, start, count, first_panel, panel_count, deltas)
        for row in range(0, row_count, tile.rows):
            for panel in range(panel_count):
                for slot in unroll(tile.rows * tile.vectors):
                    totals[slot] = 0.0
                x, d = sources + row, deltas + panel * panel_step
                for _ in range(count):
                    for r in unroll(tile.rows):
                        for vector in unroll(tile.vectors):
                            c = lanes(tile.width, vector * tile.lanes)
                            totals[r * tile.vectors + vector] += x[r] * d[c]
                    x, d = x + line, d + delta_line
                place = (copy * panels.count + first_panel + panel) * rows + first_row + row
                out = panels.data + place * columns
                for r in unroll(tile.rows):
                    if row + r < row_count:
                        for vector in unroll(tile.vectors):
                            c = lanes(tile.width, r * columns + vector * tile.lanes)
                            earlier = out[c] if start > begin else 0.0
                            out[c] = totals[r * tile.vectors + vector] + earlier


@device
def _copy_sources(
    job: Accumulation,
    start: int,
    count: int,
    panel: int,
    first_row: int,
    rows: int,
    scratch: Floats,
) -> None:
    """Fills `sources[pixel][row]`, a tap at a time. A tap's last vector runs over into the next."""
    source, tile, table, done = job.reach.source, job.tile, as_words(scratch), 0
    while done < rows:
        tap, k = divide(first_row + done, job.panels.depth)
        length = minimum(rows - done, job.panels.depth - k)
        channel = first_channel(job.filters, job.panels, panel) + k
        list_tap(job.reach, tap, start, count, table)
        data, out = source.data + channel * source.channel_step, scratch + (TABLE_FLOATS + done)
        if source.channel_step != 1:
            for i in range(length):
                for pixel in range(count):
                    out[pixel * job.line + i] = data[table[pixel] + i * source.channel_step]
        else:
            for pixel in range(count):
                values, line = data + table[pixel], out + pixel * job.line
                for i in range(0, length, tile.lanes):
                    line[lanes(tile.width, i)] = values[lanes(tile.width, i)]
        done += length


@device
def _copy_deltas(
    job: Accumulation, start: int, count: int, first_panel: int, panels: int, out: Floats
) -> None:
    """Fills `out[panel][pixel][column]`."""
    tile, columns = job.tile, job.tile.vectors * job.tile.lanes
    for pixel in range(count):
        for panel in range(panels):
            line = out + (panel * CHUNK + pixel) * columns
            for vector in unroll(tile.vectors):
                column = (first_panel + panel) * columns + vector * tile.lanes
                if column < job.channels:
                    values = job.delta[start + pixel, lanes(tile.width, column, job.channels)]
                    line[lanes(tile.width, vector * tile.lanes)] = values

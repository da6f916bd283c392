"""A 3 x 3 product by Winograd's method. An item goes all the way, so its data stays in cache."""

from dataclasses import replace

from numba_darknet.kernels.language import (
    Floats,
    Vec,
    Words,
    device,
    divide,
    lanes,
    minimum,
    registers,
    unroll,
)
from numba_darknet.kernels.passes import Body, Filters, Product
from numba_darknet.kernels.records import Record
from numba_darknet.kernels.tensor import (
    Extent,
    Pixel,
    ceil_div,
    following,
    locate,
    padded,
    pixel_at,
)
from numba_darknet.kernels.winograd import Method
from numba_darknet.targets.base import Launch, Scheduled
from numba_darknet.targets.cpu.dots import FMA, Dot
from numba_darknet.targets.cpu.lanewise import schedule_sweep
from numba_darknet.targets.cpu.machine import Machine
from numba_darknet.targets.cpu.narrowing import unit_for
from numba_darknet.targets.cpu.patches import (
    CACHE_LINE,
    RUN,
    TABLE_FLOATS,
    Planes,
    multiply_matrix,
    point_step,
    transform_patch,
)
from numba_darknet.targets.cpu.taps import Reach
from numba_darknet.targets.cpu.tiles import Tile, choose_tile
from numba_darknet.targets.cpu.winograd_filters import Transformed, stored_points, transform_filters
from numba_darknet.targets.cpu.words import (
    as_words,
    from_int32,
    prefetch,
    store_narrow,
    sum_of_lanes,
)

# An item's blocks. Their points should stay in a cache, and each filter that it reads serve many.
MOST_BLOCKS, MOST_FRESH_BLOCKS = 32, 64
# Filters this few cost each thread little to read, so the threads split the blocks instead.
FEW_FILTER_FLOATS = 256 * 1024
# Float32 points take up to four times the room of their filters. Where the weights change or
# memory is to be spared, more than this many are not stored: each item makes them afresh.
MOST_STORED_FLOATS = 1536 * 1024
# The columns whose sums an item holds at a time.
MOST_COLUMNS = 512


class Points(Record):
    """An item is one of `parts` parts of the blocks, times `group` panels.

    Its scratch memory holds the points of its patches in `inputs`, and the sums of `sweep` panels
    in `outputs`. From `buffer` on lie a patch's points before they are rounded, or fresh filters.
    """

    method: Method
    patches: Reach
    filters: Filters
    transformed: Transformed
    tile: Tile
    inputs: Planes
    outputs: Planes
    units: int  # where those of the blocks are
    buffer: int
    buffer_step: int
    depth: int  # rounded up to the granule
    parts: int
    group: int
    sweep: int
    take_patch: Body
    multiply_panel: Body


class WinogradProduct(Record):
    finish: Body
    arguments: Record
    over: Extent
    channels: int
    points: Points


def is_fresh(work: Product, method: Method, kind: Dot) -> bool:
    many = method.points * work.filters.depth * work.filters.columns > MOST_STORED_FLOATS
    return many and kind is FMA and (work.weights_change or work.frugal)


def schedule_winograd_product(
    work: Product, method: Method, kind: Dot, machine: Machine, threads: int
) -> Scheduled:
    over, filters, grid = work.over, work.filters, method.grid(work.over)
    tile = choose_tile(machine, filters, lambda rows, depth: 1, kind)
    transformed, transform = stored_points(method, filters, tile, not work.weights_change)
    transforming = [replace(schedule_sweep(transform, machine, threads), flops=0)]
    depth, fresh = padded(filters.depth, machine.granule), is_fresh(work, method, kind)
    if fresh:
        transformed, transforming = replace(transformed, data=Floats()), []
        buffer_step = point_step(RUN * tile.columns)
    else:  # A plan keeps every buffer that a launch names.
        filters = replace(filters, data=Floats(), scale=Floats())
        buffer_step = point_step(depth) if kind.scaled else 0

    floats = transformed.count * method.points * transformed.point_step
    most = MOST_FRESH_BLOCKS if fresh else MOST_BLOCKS
    parts, group = _split(grid.pixels, most, transformed.count, floats, tile, threads)
    rows = ceil_div(grid.pixels, parts) + tile.rows  # the last tile may reach past the blocks
    inputs = Planes.of(method, TABLE_FLOATS, ceil_div(depth // kind.count, RUN), rows * RUN)
    sweep = 1 if fresh else ceil_div(group, ceil_div(group * tile.columns, MOST_COLUMNS))
    outputs = Planes.of(method, inputs.end, rows, sweep * tile.columns)
    buffer = outputs.end + padded(rows, CACHE_LINE)
    points = Points(
        method,
        Reach.of(work.source, work.window, grid),
        filters,
        transformed,
        tile,
        inputs,
        outputs,
        *(outputs.end, buffer, buffer_step, depth, parts, group, sweep),
        _take_narrow_patch if kind.scaled else _take_patch,
        _multiply_fresh if fresh else _multiply_stored,
    )
    launch = Launch(
        f"{work.finish.__name__} winograd {method.outputs}x{method.outputs}{kind.suffix}",
        multiply_points,
        WinogradProduct(work.finish, work.arguments, over, padded(over.c, machine.granule), points),
        parts * ceil_div(transformed.count, group),
        work.flops,
        scratch=buffer + method.points * buffer_step,
        performed_share=method.performed_share(over),
        numbers=kind.weight,
    )
    if work.weights_change:
        return Scheduled([*transforming, launch])
    return Scheduled([launch], transforming)


def _split(
    blocks: int, most: int, panels: int, filter_floats: int, tile: Tile, threads: int
) -> tuple[int, int]:
    """Into how many parts the blocks go, and how many panels an item has."""
    parts, tiles = ceil_div(blocks, most), ceil_div(blocks, tile.rows)
    if 2 * blocks >= threads * most or filter_floats <= FEW_FILTER_FLOATS:
        parts = min(padded(parts, threads), tiles)
    # Many threads split both, since every group of panels transforms its blocks again.
    parts, groups = max(parts, min(threads // ceil_div(panels, 2), tiles)), 1
    if parts % threads:
        groups = threads // parts if 2 * parts <= threads else min(threads, 4)
    return parts, ceil_div(panels, groups)


@device
def multiply_points(job: WinogradProduct, item: int, scratch: Floats) -> None:
    a = job.points
    corner, count, first_panel, end_panel = _take_patches(a, item, scratch)
    columns = a.tile.vectors * a.tile.lanes
    for panel in range(first_panel, end_panel, a.sweep):
        panels = minimum(a.sweep, end_panel - panel)
        a.multiply_panel(a, panel, panels, count, scratch)
        block, first = corner, panel * columns
        for row in range(count):
            sums = scratch + (a.outputs.start + row * a.outputs.line)
            end = minimum(first + panels * columns, job.channels)
            _finish_block(job, block, first, end, sums, scratch[a.units + row])
            block = following(a.patches.over, block)


@device
def _take_patches(a: Points, item: int, scratch: Floats) -> tuple[Pixel, int, int, int]:
    """Returns the item's first block, their count, and its panels."""
    grid, (group, part) = a.patches.over, divide(item, a.parts)
    share, longer = divide(grid.n * grid.h * grid.w, a.parts)
    block = corner = locate(grid, part * share + minimum(part, longer))
    count = share + 1 if part < longer else share
    for row in range(count):
        a.take_patch(a, block, row, as_words(scratch), scratch)
        block = following(grid, block)
    return corner, count, group * a.group, minimum((group + 1) * a.group, a.transformed.count)


@device
def _take_patch(a: Points, block: Pixel, row: int, table: Words, scratch: Floats) -> None:
    out, step = scratch + (a.inputs.start + row * RUN), a.inputs.point_step
    transform_patch(a.method, a.patches, a.tile, block, 0, a.depth, table, out, step, a.inputs.line)


@device
def _take_narrow_patch(a: Points, block: Pixel, row: int, table: Words, scratch: Floats) -> None:
    tile, wide = a.tile, scratch + a.buffer
    squares = transform_patch(
        a.method, a.patches, tile, block, 0, a.depth, table, wide, a.buffer_step, RUN
    )
    scratch[a.units + row] = unit = unit_for(sum_of_lanes(squares))
    factor, c = 1 / unit, lanes(tile.width, 0)
    for channel in range(0, a.depth, tile.lanes):
        run, place = divide(channel >> 1, RUN)
        x = wide + channel
        out = scratch + (a.inputs.start + row * RUN + run * a.inputs.line + place)
        for _ in range(a.method.side):
            for _ in unroll(a.method.side):
                store_narrow(tile.dot.source, out, c, x[c] * factor)
                x, out = x + a.buffer_step, out + a.inputs.point_step


@device
def _multiply_stored(a: Points, panel: int, panels: int, count: int, scratch: Floats) -> None:
    points, step = a.method.side * a.method.side, a.transformed.point_step
    depth, _ = divide(a.filters.depth, a.tile.dot.count)
    for point in range(points):
        source = scratch + (a.inputs.start + point * a.inputs.point_step), RUN, 1, a.inputs.line
        for index in range(panels):
            filters = a.transformed.data + ((panel + index) * points + point) * step
            ahead = (
                filters + (points if index + 1 < panels else 1 - index * points) * step,
                a.tile.vectors * a.tile.lanes,
            )
            out = scratch + (
                a.outputs.start
                + point * a.outputs.point_step
                + index * a.tile.vectors * a.tile.lanes
            )
            multiply_matrix(
                a.tile, count, depth, source, filters, ahead, out, a.outputs.line, False
            )


@device
def _multiply_fresh(a: Points, panel: int, panels: int, count: int, scratch: Floats) -> None:
    filters, tile, step = a.filters, a.tile, a.buffer_step
    points, columns = a.method.side * a.method.side, tile.vectors * tile.lanes
    # The next weights are fetched meanwhile. They lie in runs, along the channels or the columns.
    by_columns = filters.column_step > filters.depth_step
    length = 9 * (RUN if by_columns else columns)
    gap = filters.column_step if by_columns else filters.depth_step
    lines, _ = divide(9 * RUN * columns + CACHE_LINE * points - 1, CACHE_LINE * points)
    for first in range(0, filters.depth, RUN):
        depth, fresh = minimum(RUN, filters.depth - first), scratch + a.buffer
        transform_filters(a.method, filters, tile, panel, first, depth, fresh, step)
        last = first + depth == filters.depth
        coming = filters.data + (panel + last) * columns * filters.column_step
        coming += 0 if last else (first + depth) * filters.depth_step
        x, offset = scratch + (a.inputs.start + divide(first, RUN)[0] * a.inputs.line), 0
        out = scratch + a.outputs.start
        for _ in range(points):
            for _ in range(lines):
                prefetch(coming + offset)
                offset += CACHE_LINE
                if offset >= length:
                    coming, offset = coming + gap, 0
            source, ahead = (x, RUN, 1, a.inputs.line), (x + a.inputs.point_step, count)
            multiply_matrix(tile, count, depth, source, fresh, ahead, out, columns, first > 0)
            x, fresh, out = x + a.inputs.point_step, fresh + step, out + a.outputs.point_step


@device
def _finish_block(
    job: WinogradProduct, block: Pixel, first: int, end: int, points: Floats, unit: Vec
) -> None:
    over, a = job.over, job.points
    tile, step, side, outputs = a.tile, a.outputs.point_step, a.method.side, a.method.outputs
    top, left = block.y * outputs, block.x * outputs
    for channel in range(first, end, tile.lanes):
        c = lanes(tile.width, channel, end)
        v, halfway, column = registers(c), registers(c), points + (channel - first)
        for x in unroll(side):
            for y in unroll(side):
                total = (column + y * side * step)[lanes(tile.width, 0)]
                v[y] = from_int32(total) if tile.dot.scaled else total
            a.method.collect_outputs(v, 0, 1)
            for y in unroll(outputs):
                halfway[y * side + x] = v[y]
            column += step
        factor = a.transformed.units[c] * unit if tile.dot.scaled else 1.0
        for y in range(minimum(outputs, over.h - top)):
            for x in unroll(side):
                v[x] = halfway[y * side + x]
            a.method.collect_outputs(v, 0, 1)
            pixel = pixel_at(over, block.image, top + y, left)
            for x in unroll(outputs):
                if left + x < over.w:
                    job.finish(job.arguments, pixel + x, c, v[x] * factor)

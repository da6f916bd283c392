"""A 3 x 3 product by Winograd's method. An item goes all the way, so its data stays in cache."""

import math
from dataclasses import replace

from numba_darknet.kernels import winograd
from numba_darknet.kernels.language import (
    Buffer,
    Floats,
    device,
    divide,
    lanes,
    minimum,
    registers,
    unroll,
)
from numba_darknet.kernels.passes import Body, Elementwise, Product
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
from numba_darknet.kernels.winograd import (
    METHODS,
    FilterTransform,
    Method,
    Transformed,
    transform_filters,
)
from numba_darknet.targets.base import Launch, Scheduled
from numba_darknet.targets.cpu.lanewise import schedule_sweep
from numba_darknet.targets.cpu.machine import Machine
from numba_darknet.targets.cpu.patches import (
    RUN,
    TABLE_FLOATS,
    TRANSFORM_COST,
    Planes,
    multiply_matrix,
    point_step,
    transform_patch,
)
from numba_darknet.targets.cpu.taps import Reach
from numba_darknet.targets.cpu.tiles import Tile, choose_tile
from numba_darknet.targets.cpu.words import as_words

# Filters that come from memory take as long as multiplying them with this many blocks, on 8 lanes.
FETCHING_BLOCKS = 15
# An item's size. Its points should stay in a cache, and each filter that it reads serve many.
MOST_BLOCKS, MOST_COLUMNS = 32, 512
# Filters this few cost each thread little to read, so the threads split the blocks instead.
FEW_FILTER_FLOATS = 256 * 1024
MOST_FRESH_FILTER_FLOATS = 2560 * 1024


class WinogradProduct(Record):
    """An item is one of `parts` parts of the blocks, times `group` panels."""

    finish: Body
    arguments: Record
    method: Method
    over: Extent
    patches: Reach
    filters: Transformed
    tile: Tile
    inputs: Planes
    outputs: Planes
    depth: int  # rounded up to the granule, like `channels`
    channels: int
    parts: int
    group: int


def best_method(work: Product, machine: Machine) -> Method | None:
    """None if the direct sum is about as fast."""
    methods = [m for m in METHODS if winograd.applies(m, work.source, work.window, work.filters)]
    if not methods:
        return None
    depth, columns = work.filters.depth, work.over.c
    fetching = FETCHING_BLOCKS * max(1, machine.width.lanes / 8) * (1 + work.weights_change)

    def multiply_adds(method: Method) -> float:
        blocks = method.grid(work.over).pixels
        # Fetching overlaps with multiplying, but not fully.
        products = depth * columns * math.hypot(blocks, fetching)
        return method.points * (products + TRANSFORM_COST * (depth + columns) * blocks)

    best = min(methods, key=multiply_adds)
    direct = 9 * depth * columns * math.hypot(work.over.pixels, fetching)
    return best if multiply_adds(best) < 0.85 * direct else None


def schedule_winograd_product(
    work: Product, method: Method, machine: Machine, threads: int
) -> Scheduled:
    tile, filters = choose_tile(machine, work.filters, lambda rows, depth: 1), work.filters
    if not work.weights_change:
        transforming, launch = _schedule_columns(
            work, method, 0, filters.columns, tile, machine, threads
        )
        return Scheduled([launch], [transforming])
    # Filters that are made anew for each step are used up a part at a time, straight from a cache.
    turns = ceil_div(method.points * filters.depth * filters.columns, MOST_FRESH_FILTER_FLOATS)
    columns, launches = padded(ceil_div(filters.columns, turns), tile.columns), []
    for first in range(0, filters.columns, columns):
        count = min(columns, filters.columns - first)
        launches += _schedule_columns(work, method, first, count, tile, machine, threads)
    return Scheduled(launches)


def _schedule_columns(
    work: Product,
    method: Method,
    first: int,
    columns: int,
    tile: Tile,
    machine: Machine,
    threads: int,
) -> list[Launch]:
    """The launches that transform those columns' filters, and that multiply by them."""
    over, depth, grid = work.over, work.filters.depth, method.grid(work.over)
    count = ceil_div(columns, tile.columns)
    step = point_step(count * depth * tile.columns)
    memory = Buffer(method.points * step, persistent=not work.weights_change)
    filters = Transformed(Floats(memory), count, tile.columns, step, first)
    places = Extent(count, 1, depth, tile.columns)
    transform = Elementwise(
        transform_filters, FilterTransform(method, work.filters, filters), places, effort=200
    )

    parts = ceil_div(grid.pixels, MOST_BLOCKS)
    if 2 * grid.pixels >= threads * MOST_BLOCKS or method.points * step <= FEW_FILTER_FLOATS:
        parts = min(padded(parts, threads), ceil_div(grid.pixels, tile.rows))
    # Many threads split both, since every group of panels transforms its blocks again.
    parts = max(parts, min(threads // ceil_div(count, 2), ceil_div(grid.pixels, tile.rows)))
    groups = ceil_div(columns, MOST_COLUMNS)
    if parts % threads:
        groups = padded(groups, threads // parts if 2 * parts <= threads else min(threads, 4))
    group = ceil_div(count, groups)

    rows = ceil_div(grid.pixels, parts) + tile.rows  # the last tile may reach past the blocks
    inputs = Planes.of(method, TABLE_FLOATS, ceil_div(depth, RUN), rows * RUN)
    outputs = Planes.of(method, inputs.end, rows, group * tile.columns)
    patches = Reach.of(work.source, work.window, grid)
    sizes = padded(depth, machine.granule), padded(over.c, machine.granule), parts, group
    job = WinogradProduct(
        work.finish, work.arguments, method, over, patches, filters, tile, inputs, outputs, *sizes
    )
    name, items = (
        f"{work.finish.__name__} winograd {method.outputs}x{method.outputs}",
        parts * ceil_div(count, group),
    )
    launch = Launch(name, multiply_points, job, items, work.flops * columns // over.c, outputs.end)
    launch.performed_share = method.performed_share(over)
    return [replace(schedule_sweep(transform, machine, threads), flops=0), launch]


@device
def multiply_points(job: WinogradProduct, item: int, scratch: Floats) -> None:
    grid, tile, filters = job.patches.over, job.tile, job.filters
    group, part = divide(item, job.parts)
    share, longer = divide(grid.n * grid.h * grid.w, job.parts)
    corner = locate(grid, part * share + minimum(part, longer))
    count = share + 1 if part < longer else share
    first_panel = group * job.group
    panels = minimum(job.group, filters.count - first_panel)
    inputs, outputs = scratch + job.inputs.start, scratch + job.outputs.start

    block, table = corner, as_words(scratch)
    for row in range(count):
        points, steps = inputs + row * RUN, (job.inputs.point_step, job.inputs.line)
        transform_patch(
            job.method, job.patches, tile, block, 0, job.depth, table, points, steps[0], steps[1]
        )
        block = following(grid, block)

    depth, columns = job.patches.source.c, tile.vectors * tile.lanes
    for point in range(job.method.side * job.method.side):
        source = inputs + point * job.inputs.point_step, RUN, 1, job.inputs.line
        start = filters.data + (point * filters.point_step + first_panel * depth * columns)
        for index in range(panels):
            panel = start + index * depth * columns
            ahead = panel + depth * columns if index + 1 < panels else start + filters.point_step
            out = outputs + (point * job.outputs.point_step + index * columns)
            multiply_matrix(tile, count, depth, source, panel, ahead, out, job.outputs.line, False)

    block, first = corner, filters.first_column + first_panel * columns
    for row in range(count):
        end = minimum(first + panels * columns, job.channels)
        _finish_block(job, block, first, end, outputs + row * job.outputs.line)
        block = following(grid, block)


@device
def _finish_block(job: WinogradProduct, block: Pixel, first: int, end: int, points: Floats) -> None:
    over, tile, step = job.over, job.tile, job.outputs.point_step
    side, outputs = job.method.side, job.method.outputs
    top, left = block.y * outputs, block.x * outputs
    for channel in range(first, end, tile.lanes):
        c = lanes(tile.width, channel, end)
        v, halfway, column = registers(c), registers(c), points + (channel - first)
        for x in unroll(side):
            for y in unroll(side):
                v[y] = (column + y * side * step)[lanes(tile.width, 0)]
            job.method.collect_outputs(v, 0, 1)
            for y in unroll(outputs):
                halfway[y * side + x] = v[y]
            column += step
        for y in range(minimum(outputs, over.h - top)):
            for x in unroll(side):
                v[x] = halfway[y * side + x]
            job.method.collect_outputs(v, 0, 1)
            pixel = pixel_at(over, block.image, top + y, left)
            for x in unroll(outputs):
                if left + x < over.w:
                    job.finish(job.arguments, pixel + x, c, v[x])

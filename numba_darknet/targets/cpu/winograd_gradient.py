"""The weight gradient of a 3 x 3 convolution by Winograd's method: the product's transpose."""

from numba_darknet.kernels import winograd
from numba_darknet.kernels.language import (
    Floats,
    device,
    divide,
    lanes,
    minimum,
    registers,
    unroll,
)
from numba_darknet.kernels.panels import Panels, gradient_panels
from numba_darknet.kernels.passes import FilterGradient
from numba_darknet.kernels.records import Record
from numba_darknet.kernels.tensor import (
    Pixel,
    Tensor,
    ceil_div,
    following,
    locate,
    padded,
    pixel_at,
)
from numba_darknet.kernels.winograd import F4, Method
from numba_darknet.kernels.winograd_transforms import collect_gradient_4, spread_deltas_4
from numba_darknet.targets.base import Launch
from numba_darknet.targets.cpu.filter_gradient import copies_for, finer
from numba_darknet.targets.cpu.lanewise import schedule_sweep
from numba_darknet.targets.cpu.machine import Machine
from numba_darknet.targets.cpu.patches import (
    CACHE_LINE,
    RUN,
    TABLE_FLOATS,
    TRANSFORM_COST,
    Planes,
    multiply_matrix,
    transform_patch,
)
from numba_darknet.targets.cpu.taps import Reach
from numba_darknet.targets.cpu.tiles import Tile, choose_tile
from numba_darknet.targets.cpu.words import as_words

# A gradient is summed over many blocks, so the largest is always best.
OUTPUTS, SIDE, POINTS = F4.outputs, F4.side, F4.points
# An item's share of the gradient. Items repeat each other's transforms, so it should be large.
MOST_CHANNELS = 128
MOST_CHUNK = 64  # blocks transformed at a time
LEAST_BLOCKS = 128  # for a copy of the gradient, whose own transform they must make up for
# Transforming the sums back takes as long as multiplying this many more blocks.
FINISHING_BLOCKS = 8


class WinogradGradient(Record):
    """An item sums `share` blocks into `depth` input channels of `group` panels.

    In `deltas` and `sums`, each panel has a matrix of its own.
    """

    method: Method
    patches: Reach
    delta: Tensor
    panels: Panels
    tile: Tile
    inputs: Planes
    deltas: Planes
    sums: Planes
    padded_depth: int
    channels: int
    share: int
    chunk: int
    depth: int
    parts: int
    group: int
    groups: int


def saves_time(work: FilterGradient) -> bool:
    if not winograd.applies(F4, work.source, work.window, work.gradient):
        return False
    depth, columns, blocks = work.source.c, work.delta.c, F4.grid(work.delta).pixels
    repeats = depth * ceil_div(columns, MOST_CHANNELS) + columns * ceil_div(depth, MOST_CHANNELS)
    products = POINTS * depth * columns * (blocks + FINISHING_BLOCKS)
    return products + TRANSFORM_COST * POINTS * repeats * blocks < 0.85 * work.flops / 2


def schedule_winograd_gradient(
    work: FilterGradient, machine: Machine, threads: int, split: bool
) -> list[Launch]:
    source, grid = work.source, F4.grid(work.delta)
    tile = choose_tile(machine, work.gradient, lambda rows, depth: 1)
    count = ceil_div(work.delta.c, tile.columns)
    depth = padded(ceil_div(source.c, ceil_div(source.c, MOST_CHANNELS)), CACHE_LINE)
    group = ceil_div(count, ceil_div(count * tile.columns, padded(MOST_CHANNELS, tile.columns)))
    parts, groups = ceil_div(source.c, depth), ceil_div(count, group)
    copies = copies_for(grid.pixels, LEAST_BLOCKS, parts * groups) if split else 1
    share = ceil_div(grid.pixels, copies)
    depth, group = finer(source.c, count, depth, group, CACHE_LINE, tile.columns, threads // copies)
    parts, groups = ceil_div(source.c, depth), ceil_div(count, group)
    chunk = ceil_div(share, ceil_div(share, MOST_CHUNK))
    copies = ceil_div(grid.pixels, share)
    panels, unpacking = gradient_panels(work.gradient, work.window, tile.columns, copies)

    # The last tile of rows may reach past the channels.
    inputs = Planes.of(F4, TABLE_FLOATS, chunk, depth + CACHE_LINE)
    deltas = Planes.of(F4, inputs.end, group, chunk * tile.columns)
    sums = Planes.of(F4, deltas.end, group, (depth + tile.rows) * tile.columns)
    patches = Reach.of(work.source, work.window, grid)
    limits = padded(source.c, machine.granule), padded(work.delta.c, machine.granule)
    sizes = *limits, share, chunk, depth, parts, group, groups
    job = WinogradGradient(F4, patches, work.delta, panels, tile, inputs, deltas, sums, *sizes)
    items = copies * parts * groups
    launch = Launch("filter_gradient winograd", sum_points, job, items, work.flops, sums.end)
    launch.performed_share = F4.performed_share(work.delta)
    return [launch, schedule_sweep(unpacking, machine, threads)]


@device
def sum_points(job: WinogradGradient, item: int, scratch: Floats) -> None:
    grid, tile = job.patches.over, job.tile
    rest, part = divide(item, job.parts)
    copy, group = divide(rest, job.groups)
    first, first_panel, begin = part * job.depth, group * job.group, copy * job.share
    last = minimum(first + job.depth, job.padded_depth)
    rows = minimum(job.depth, job.panels.depth - first)
    panels = minimum(job.group, job.panels.count - first_panel)
    end = minimum(begin + job.share, grid.n * grid.h * grid.w)
    inputs, deltas = scratch + job.inputs.start, scratch + job.deltas.start
    sums, columns, table = scratch + job.sums.start, tile.vectors * tile.lanes, as_words(scratch)

    block = locate(grid, begin)
    for start in range(begin, end, job.chunk):
        count = minimum(job.chunk, end - start)
        for index in range(count):
            points, step = inputs + index * job.inputs.line, job.inputs.point_step
            transform_patch(
                job.method, job.patches, tile, block, first, last, table, points, step, RUN
            )
            _transform_deltas(job, block, first_panel, panels, deltas + index * columns)
            block = following(grid, block)
        for point in range(POINTS):
            x = inputs + point * job.inputs.point_step
            for panel in range(panels):
                d = deltas + (point * job.deltas.point_step + panel * job.deltas.line)
                out = sums + (point * job.sums.point_step + panel * job.sums.line)
                source = x, 1, job.inputs.line, RUN * job.inputs.line
                multiply_matrix(
                    tile,
                    rows,
                    count,
                    source,
                    d,
                    (d + job.deltas.line, columns),
                    out,
                    columns,
                    start > begin,
                )

    for panel in range(panels):
        place = (copy * job.panels.count + first_panel + panel) * 9 * job.panels.depth + first
        for offset in range(0, rows * columns, tile.lanes):
            out = job.panels.data + (place * columns + offset)
            _store_taps(job, sums + (panel * job.sums.line + offset), out)


@device
def _transform_deltas(
    job: WinogradGradient, block: Pixel, first_panel: int, panels: int, out: Floats
) -> None:
    delta, tile, step = job.delta, job.tile, job.deltas.point_step
    top, left = block.y * OUTPUTS, block.x * OUTPUTS
    corner = pixel_at(delta, block.image, top, left)
    for panel in range(panels):
        first = (first_panel + panel) * tile.vectors * tile.lanes
        for offset in range(
            0, minimum(tile.vectors * tile.lanes, job.channels - first), tile.lanes
        ):
            c = lanes(tile.width, first + offset, job.channels)
            v = registers(c)
            for y in unroll(OUTPUTS):
                for x in unroll(OUTPUTS):
                    inside = top + y < delta.h and left + x < delta.w
                    v[y * SIDE + x] = delta[corner + y * delta.w + x, c] if inside else 0.0
                spread_deltas_4(v, y * SIDE, 1)
            points = out + (panel * job.deltas.line + offset)
            for x in unroll(SIDE):
                spread_deltas_4(v, x, SIDE)
                for y in unroll(SIDE):
                    (points + y * SIDE * step)[lanes(tile.width, 0)] = v[y * SIDE + x]
                points += step


@device
def _store_taps(job: WinogradGradient, points: Floats, out: Floats) -> None:
    c, step = lanes(job.tile.width, 0), job.sums.point_step
    v = registers(c)
    for x in unroll(SIDE):
        for y in unroll(SIDE):
            v[y * SIDE + x] = (points + (y * SIDE + x) * step)[c]
        collect_gradient_4(v, x, SIDE)
    for ty in unroll(3):
        collect_gradient_4(v, ty * SIDE, 1)
        for tx in unroll(3):
            (out + (ty * 3 + tx) * job.panels.depth * job.panels.columns)[c] = v[ty * SIDE + tx]

"""Filters as Winograd's points: transformed once and stored, or a few at a time when used."""

from numba_darknet.kernels.language import (
    Buffer,
    Floats,
    Lanes,
    Registers,
    device,
    lanes,
    maximum,
    registers,
    splat,
    unroll,
)
from numba_darknet.kernels.passes import Elementwise, Filters
from numba_darknet.kernels.records import Record
from numba_darknet.kernels.tensor import Extent, Pixel, ceil_div
from numba_darknet.kernels.winograd import Method
from numba_darknet.targets.cpu.narrowing import unit_for
from numba_darknet.targets.cpu.patches import point_step
from numba_darknet.targets.cpu.tiles import Tile
from numba_darknet.targets.cpu.words import gather_four, interleave


class Transformed(Record):
    """Points laid out [panel][point][depth][column]. In 16 bits, each column has a unit."""

    data: Floats
    units: Floats
    count: int
    point_step: int


class FilterTransform(Record):
    method: Method
    filters: Filters
    transformed: Transformed
    tile: Tile


def stored_points(
    method: Method, filters: Filters, tile: Tile, persistent: bool
) -> tuple[Transformed, Elementwise]:
    """Room for all points, and the work that fills it."""
    count = ceil_div(filters.columns, tile.columns)
    step = point_step(filters.depth // tile.dot.count * tile.columns)
    data = Floats(Buffer(count * method.points * step, persistent))
    units = Floats(Buffer(count * tile.columns, persistent)) if tile.dot.scaled else Floats()
    arguments = FilterTransform(method, filters, Transformed(data, units, count, step), tile)
    body = narrow_filter_points if tile.dot.scaled else store_filter_points
    places = Extent(count, 1, 1, 1)
    return arguments.transformed, Elementwise(body, arguments, places, True, 200 * filters.depth)


@device
def store_filter_points(a: FilterTransform, panel: Pixel, _: Lanes) -> None:
    step = a.transformed.point_step
    out = a.transformed.data + panel.at * a.method.side * a.method.side * step
    transform_filters(a.method, a.filters, a.tile, panel.at, 0, a.filters.depth, out, step)


@device
def transform_filters(
    method: Method,
    filters: Filters,
    tile: Tile,
    panel: int,
    first: int,
    count: int,
    out: Floats,
    step: int,
) -> None:
    """`count` of a panel's input channels from `first` on. Points lie `step` apart in `out`."""
    size, side, c = tile.vectors * tile.lanes, method.side, lanes(tile.width, 0)
    v = registers(c)
    for offset in range(0, size, tile.lanes):
        for k in range(count):
            points = out + (k * size + offset)
            _spread_rows(method, filters, tile, panel * size + offset, first + k, v)
            for x in unroll(side):
                method.spread_filter(v, x, side)
                for y in unroll(side):
                    (points + y * side * step)[c] = v[y * side + x]
                points += step


@device
def narrow_filter_points(a: FilterTransform, panel: Pixel, _: Lanes) -> None:
    tile, points, step = a.tile, a.method.side * a.method.side, a.transformed.point_step
    size, c = tile.vectors * tile.lanes, lanes(tile.width, 0)
    for offset in range(0, size, tile.lanes):
        column = panel.at * size + offset
        # The first time measures the points and the second rounds them, two channels to a lane.
        v, kept, pair, unit = registers(c), registers(c), registers(c), splat(0.0, c)
        for point in range(points):
            kept[point] = 0.0
        out = a.transformed.data + (panel.at * points * step + offset)
        for turn in range(2 * a.filters.depth):
            k = turn - a.filters.depth
            _spread_rows(a.method, a.filters, tile, column, turn if k < 0 else k, v)
            for x in unroll(a.method.side):
                a.method.spread_filter(v, x, a.method.side)
            if k == 0:
                for point in range(points):
                    unit = maximum(unit, kept[point])
                unit = unit_for(unit)
            if k < 0:
                for point in range(points):
                    kept[point] += v[point] * v[point]
            elif k & 1:
                factor = 1 / unit
                for point in range(points):
                    pair[0], pair[1] = kept[point] * factor, v[point] * factor
                    (out + point * step)[c] = interleave(tile.dot.weight, pair)
                out += size
            else:
                for point in range(points):
                    kept[point] = v[point]
        a.transformed.units[column + c] = unit


@device
def _spread_rows(
    method: Method, filters: Filters, tile: Tile, column: int, k: int, v: Registers
) -> None:
    """One input channel's three rows of taps. Lanes past the last column repeat some real one."""
    c, side = lanes(tile.width, 0), method.side
    column = column if column < filters.columns else 0
    step, count = filters.column_step, filters.columns - column
    mirrored = filters.tap_x_step < 0
    taps = filters.data + (column * step + k * filters.depth_step - 8 * mirrored)
    g0, g1, g2, g3 = gather_four(taps, step, c, count)
    g4, g5, g6, g7 = gather_four(taps + 4, step, c, count)
    g8 = gather_four(taps + 5, step, c, count)[3]
    if mirrored:
        g0, g1, g2, g3, g5, g6, g7, g8 = g8, g7, g6, g5, g3, g2, g1, g0
    scale = filters.scale[column + c] if filters.scaled else 1.0
    v[0], v[1], v[2] = g0 * scale, g1 * scale, g2 * scale
    v[side], v[side + 1], v[side + 2] = g3 * scale, g4 * scale, g5 * scale
    v[2 * side], v[2 * side + 1], v[2 * side + 2] = g6 * scale, g7 * scale, g8 * scale
    for row in unroll(3):
        method.spread_filter(v, row * side, 1)

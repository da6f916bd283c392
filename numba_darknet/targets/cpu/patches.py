"""The steps that the CPU's Winograd schedules share: patches in, and small dense products."""

from numba_darknet.kernels.language import (
    REGISTER_COUNT,
    Floats,
    Vec,
    Words,
    device,
    divide,
    lanes,
    minimum,
    registers,
    splat,
    unroll,
)
from numba_darknet.kernels.records import Record
from numba_darknet.kernels.tensor import Pixel, ceil_div, padded
from numba_darknet.kernels.winograd import Method
from numba_darknet.targets.cpu.taps import Reach
from numba_darknet.targets.cpu.tiles import Tile, add_to_row
from numba_darknet.targets.cpu.words import distance, larger_square, prefetch

CACHE_LINE = 16  # floats
# A product's points lie in runs of this many channels, [run][row][channel]. A tile's rows are then
# a constant apart, and its inner loop needs no register and no addition for each.
RUN = 128
# What a block's transform costs for each channel and point, in multiply-adds.
TRANSFORM_COST = 11
# Room for the offsets of one patch, at the start of a worker's scratch memory.
TABLE_FLOATS = padded(2 * REGISTER_COUNT, CACHE_LINE)


class Planes(Record):
    """A matrix for each point, in scratch memory from `start` on, whose rows are `line` apart."""

    start: int
    line: int
    point_step: int
    end: int

    @classmethod
    def of(cls, method: Method, start: int, rows: int, line: int) -> "Planes":
        step = point_step(rows * line)
        return cls(start, line, step, start + method.points * step)


def point_step(floats: int) -> int:
    """An odd number of cache lines, so that the points fall into different sets of a cache."""
    return (ceil_div(floats, CACHE_LINE) | 1) * CACHE_LINE


@device
def transform_patch(
    method: Method,
    a: Reach,
    tile: Tile,
    block: Pixel,
    first: int,
    end: int,
    table: Words,
    out: Floats,
    out_step: int,
    run_step: int,
) -> Vec:
    """Channels `first` to `end` of `block`'s patch. Points lie `out_step` apart in `out`.

    Returns lanes whose sum is at least any point's sum of squares over these channels.
    """
    source, side, pace = a.source, method.side, method.outputs * method.stride
    top, left = block.y * pace - a.window.pad_y, block.x * pace - a.window.pad_x
    outside, ahead = distance(source.data, a.zeros), pace * source.pixel_step
    for y in range(side):
        offset = block.image * source.image_step + ((top + y) * source.w + left) * source.pixel_step
        width = source.w if 0 <= top + y < source.h else 0
        for x in unroll(side):
            table[y * side + x] = offset if 0 <= left + x < width else outside
            offset += source.pixel_step
    squares = splat(0.0, lanes(tile.width, 0))
    for channel in range(first, end, tile.lanes):
        c = lanes(tile.width, channel, end)
        v, largest = registers(c), splat(0.0, c)
        for y in unroll(side):
            for x in unroll(side):
                v[y * side + x] = (source.data + table[y * side + x])[c]
                if x >= side - pace:  # what the next block adds
                    prefetch(source.data + (table[y * side + x] + ahead + channel))
            method.spread_patch(v, y * side, 1)
        run, place = divide(channel - first, RUN)
        points = out + (run * run_step + place)
        for x in unroll(side):
            method.spread_patch(v, x, side)
            for y in unroll(side):
                value = v[y * side + x]
                (points + y * side * out_step)[lanes(tile.width, 0)] = value
                largest = larger_square(largest, value * value)
                if tile.dot.count == 1:  # else they go to a buffer that is in the cache
                    prefetch(points + (y * side * out_step + 2 * CACHE_LINE))
            points += out_step
        squares += largest
    return squares


@device
def multiply_matrix(
    tile: Tile,
    rows: int,
    depth: int,
    source: tuple[Floats, int, int, int],
    panel: Floats,
    fetching: tuple[Floats, int],
    out: Floats,
    out_step: int,
    add: bool,
) -> None:
    """`out[row] = sum of source[row, k] * panel[k]`, while `fetching` so many floats for each k.

    `source` is a start and its steps: for rows, for k, and for each `RUN` of k. Tiles of two
    heights cover most counts of rows exactly; else up to `tile.rows` more are computed.
    """
    (x, row_step, depth_step, run_step), (ahead, amount) = source, fetching
    tiles, _ = divide(rows + tile.rows - 1, tile.rows)
    full_tiles = rows - tiles * (tile.rows - 1)
    pace, _ = divide(amount + tiles - 1, tiles)
    for number in range(tiles):
        operands = x, row_step, depth_step, run_step, panel, ahead, pace
        if number < full_tiles:
            _multiply_tile(tile, tile.rows, depth, operands, out, out_step, add)
            x, out = x + row_step, out + out_step
        else:
            _multiply_tile(tile, tile.rows - 1, depth, operands, out, out_step, add)
        x, out = x + (tile.rows - 1) * row_step, out + (tile.rows - 1) * out_step
        ahead += pace * depth


@device
def _multiply_tile(
    tile: Tile,
    rows: int,
    depth: int,
    operands: tuple[Floats, int, int, int, Floats, Floats, int],
    out: Floats,
    out_step: int,
    add: bool,
) -> None:
    start, row_step, depth_step, run_step, panel, ahead, pace = operands
    totals = registers(lanes(tile.width, 0))
    for slot in unroll(rows * tile.vectors):
        totals[slot] = 0.0
    for done in range(0, depth, RUN):
        x, start = start, start + run_step
        for _ in range(minimum(RUN, depth - done)):
            prefetch(ahead)
            for row in unroll(rows):
                add_to_row(tile, totals, row, x[row * row_step], panel)
            x, panel, ahead = x + depth_step, panel + tile.vectors * tile.lanes, ahead + pace
    for row in unroll(rows):
        for vector in unroll(tile.vectors):
            c = lanes(tile.width, vector * tile.lanes)
            total = totals[row * tile.vectors + vector]
            out[c] = total + out[c] if add else total
        out += out_step

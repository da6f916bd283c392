"""The loops of a narrow product on Intel's AMX, which multiplies tiles of 16 x 16 lanes.

A tile's rows must be a constant apart, so an item first lays each pixel's taps out in one line.
"""

import ctypes
import sys
from functools import cache

from numba_darknet.kernels.language import Floats, Words, device, lanes, minimum, unroll
from numba_darknet.targets.cpu.dots import SIDE
from numba_darknet.targets.cpu.narrow_filters import NarrowMultiplication
from numba_darknet.targets.cpu.narrowing import narrow_pixels
from numba_darknet.targets.cpu.product import Factors, begin_item
from numba_darknet.targets.cpu.words import (
    as_words,
    configure_tiles,
    from_int32,
    load_tile,
    multiply_tiles,
    release_tiles,
    store_tile,
)

BLOCK = 2 * SIDE  # four tiles hold the sums of this many pixels and columns
# In scratch memory, before the lines: a row of zeros, a block's sums, and the model's eight tiles.
SUMS, MODEL, LINES = SIDE, SIDE + BLOCK * BLOCK, SIDE + BLOCK * BLOCK + 8 * SIDE * SIDE
ARCH_PRCTL, REQUEST_PERMISSION, TILE_DATA = 158, 0x1023, 18


@cache
def may_use_tiles() -> bool:
    """Linux gives a process room for the tile registers only when it asks."""
    numbers = map(ctypes.c_long, (ARCH_PRCTL, REQUEST_PERMISSION, TILE_DATA))
    return sys.platform == "linux" and not ctypes.CDLL(None).syscall(*numbers)


@device
def multiply_on_tiles(job: NarrowMultiplication, item: int, scratch: Floats) -> None:
    a, table, room = job.factors, as_words(scratch), scratch + job.place
    first, count, first_panel, end_panel = begin_item(a, job.span, item, table)
    tile, line = a.tile, a.panels.taps_y * a.panels.taps_x * a.panels.depth
    if job.rounds:
        narrow_pixels(job.rounding, first, count, room + LINES)
    else:
        _lay_out(a, count, table, job.span.share, room + LINES)
    for offset in range(0, SIDE, tile.lanes):
        room[lanes(tile.width, offset)] = 0.0
    configure_tiles(tile.dot.matrix)
    for panel in range(first_panel, end_panel):
        for start in range(0, count, BLOCK):
            _sum_block(a, room + (LINES + start * line), line, panel, room)
            for row in range(minimum(BLOCK, count - start)):
                for vector in unroll(tile.vectors):
                    column = panel * BLOCK + vector * tile.lanes
                    if column < job.channels:
                        total = room[lanes(tile.width, SUMS + row * BLOCK + vector * tile.lanes)]
                        total = from_int32(total) if tile.dot.scaled else total
                        c = lanes(tile.width, column)
                        total *= job.columns.units[c]
                        total = total + job.columns.offsets[c] if tile.dot.scaled else total
                        c_real = lanes(tile.width, column, job.channels)
                        job.finish(job.arguments, first + start + row, c_real, total)
    release_tiles(tile.dot.matrix)


@device
def _lay_out(a: Factors, count: int, table: Words, tap_step: int, out: Floats) -> None:
    for row in range(count):
        for tap in range(a.panels.taps_y * a.panels.taps_x):
            x = a.reach.source.data + table[tap * tap_step + row]
            for k in range(0, a.panels.depth, a.tile.lanes):
                out[lanes(a.tile.width, k)] = x[lanes(a.tile.width, k)]
            out += a.panels.depth


@device
def _sum_block(a: Factors, x: Floats, line: int, panel: int, room: Floats) -> None:
    """Rows past an item's last pixel hold anything, and their sums are never finished."""
    name, model, weights = a.tile.dot.matrix, room + MODEL, a.panels.data + panel * line * BLOCK
    for number in unroll(4):
        load_tile(name, model, number, room, 0)
    for k in range(0, line, SIDE):
        load_tile(name, model, 4, x + k, line)
        load_tile(name, model, 6, weights + k * BLOCK, BLOCK)
        multiply_tiles(name, model, 0)
        load_tile(name, model, 7, weights + (k * BLOCK + SIDE), BLOCK)
        multiply_tiles(name, model, 1)
        load_tile(name, model, 5, x + (SIDE * line + k), line)
        multiply_tiles(name, model, 2)
        multiply_tiles(name, model, 3)
    for number in unroll(4):
        place = SUMS + (number >> 1) * SIDE * BLOCK + (number & 1) * SIDE
        store_tile(name, model, number, room + place, BLOCK)

"""`dropblock`: zeroes at most one square in each channel, and scales its picture up to make up.

The squares and their probability grow until 85% of `max_batches`.
"""

from numba_darknet.graph.emitter import ITERATION, SEED, Emitter
from numba_darknet.kernels.language import (
    Floats,
    Lanes,
    Words,
    lanes,
    maximum,
    minimum,
    real,
    uniform,
    where,
)
from numba_darknet.kernels.maths import exp, floor, log
from numba_darknet.kernels.passes import Elementwise, kernel
from numba_darknet.kernels.records import Record
from numba_darknet.kernels.tensor import Deposit, Extent, Pixel, Tensor, deposit

GROWING_SHARE = 0.85


class Squares(Record):
    """Each channel's corner, off the map if it keeps all; and each picture's side and scale."""

    tops: Tensor
    lefts: Tensor
    sides: Floats
    scales: Floats

    @classmethod
    def of(cls, e: Emitter) -> "Squares":
        like = Extent(e.output.n, 1, 1, e.output.c)
        corners = e.tensor("tops", like), e.tensor("lefts", like)
        return cls(*corners, e.floats("sides", like.n), e.floats("scales", like.n))


class Placing(Record):
    squares: Squares
    over: Extent
    counters: Words
    salt: int
    growing_iterations: float
    probability: float
    side: float


class Blocking(Record):
    squares: Squares
    source: Tensor
    target: Deposit


def emit_placing(e: Emitter, salt: int, probability: float, side: float) -> None:
    y, growing = e.output, GROWING_SHARE * e.max_batches
    placing = Placing(Squares.of(e), y.extent, e.counters, salt, growing, probability, side)
    e.run(Elementwise(dropblock_place, placing, Extent(y.n, 1, 1, 1), scalar=True, effort=40 * y.c))


def emit_blocking(e: Emitter, source: Tensor, target: Deposit) -> None:
    blocking = Blocking(Squares.of(e), source, target)
    e.run(Elementwise(dropblock_apply, blocking, source.extent, effort=8))


@kernel
def dropblock_place(a: Placing, picture: Pixel, c: Lanes) -> None:
    x, squares, seed = a.over, a.squares, a.counters[SEED] + a.salt
    iteration = real(a.counters[ITERATION])
    grown = where(iteration < a.growing_iterations, iteration / a.growing_iterations, 1.0)
    side = minimum(maximum(floor(grown * a.side), 1.0), real(minimum(x.h, x.w)))
    # Each position proposes a square, and one of the proposals is taken.
    chance = 1 - exp(log(1 - grown * a.probability / (side * side)) * (x.h * x.w))
    dropped = real(0.0)
    for channel in range(x.c):
        draw = 3 * (picture.at * x.c + channel)
        drops = uniform(seed, lanes(1, draw)) < chance
        top = floor(uniform(seed, lanes(1, draw + 1)) * (real(x.h + 1) - side))
        left = floor(uniform(seed, lanes(1, draw + 2)) * (real(x.w + 1) - side))
        squares.tops[picture.at, channel] = where(drops, top, real(x.h))
        squares.lefts[picture.at, channel] = left
        dropped += where(drops, side * side, 0.0)
    size = real(x.c * x.h * x.w)
    squares.sides[picture.at], squares.scales[picture.at] = (
        side,
        size / maximum(size - dropped, 1.0),
    )


@kernel
def dropblock_apply(a: Blocking, pixel: Pixel, c: Lanes) -> None:
    squares, side = a.squares, a.squares.sides[pixel.image]
    y, x = (
        real(pixel.y) - squares.tops[pixel.image, c],
        real(pixel.x) - squares.lefts[pixel.image, c],
    )
    inside = (y >= 0) & (y < side) & (x >= 0) & (x < side)
    value = a.source[pixel.at, c] * squares.scales[pixel.image]
    deposit(a.target, pixel.at, c, where(inside, 0.0, value))

"""Losses that compare each value of an output with one number of the truth."""

from collections.abc import Callable

from numba_darknet.graph.emitter import Cost, Emitter, Truth
from numba_darknet.kernels.language import Lanes, Registers, Vec
from numba_darknet.kernels.passes import Sums, kernel
from numba_darknet.kernels.records import Record
from numba_darknet.kernels.tensor import Deposit, Pixel, Tensor, deposit

# A truth of this value asks for neither a cost nor a delta, where a loss knows of it.
IGNORED = -1234.0
# From an output and its truth to the cost and the delta.
Rule = Callable[[Vec, Vec], tuple[Vec, Vec]]


class Comparing(Record):
    rule: Rule
    y: Tensor
    truth: Truth
    delta: Deposit
    scale: float
    cost: Cost


class Squaring(Record):
    delta: Tensor
    cost: Cost


def emit_comparison(e: Emitter, rule: Rule, scale: float = 1.0) -> None:
    y = e.output
    arguments = Comparing(rule, y, e.truth, e.own_delta(), scale, e.cost)
    over = y.with_channels(1)
    e.run(Sums(compare, finish_comparison, arguments, over, count=1, scalar=True, effort=8 * y.c))


def emit_square_cost(e: Emitter, delta: Tensor) -> None:
    """For a loss whose cost is the sum of its squared deltas."""
    passes, over = (add_squares, finish_squares), delta.with_channels(1)
    e.run(Sums(*passes, Squaring(delta, e.cost), over, count=1, scalar=True, effort=2 * delta.c))


@kernel
def add_squares(a: Squaring, pixel: Pixel, c: Lanes, totals: Registers, origin: int) -> None:
    for channel in range(a.delta.c):
        totals[0] += a.delta[pixel.at, channel] * a.delta[pixel.at, channel]


@kernel
def finish_squares(a: Squaring, c: Lanes, totals: Registers) -> None:
    a.cost.total[0] += a.cost.weight * totals[0]


@kernel
def compare(a: Comparing, pixel: Pixel, c: Lanes, totals: Registers, origin: int) -> None:
    y = a.y
    truth = a.truth.data + (pixel.image * a.truth.step + pixel.y * y.w + pixel.x)
    for channel in range(y.c):
        cost, delta = a.rule(y[pixel.at, channel], truth[channel * y.h * y.w])
        deposit(a.delta, pixel.at, c + channel, delta * a.scale)
        totals[0] += cost


@kernel
def finish_comparison(a: Comparing, c: Lanes, totals: Registers) -> None:
    a.cost.total[0] += a.cost.weight * totals[0]

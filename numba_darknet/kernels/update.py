"""The optimiser's pass over the flat block of all parameters."""

from numba_darknet.kernels.language import Floats, Lanes, Registers, device, numbered, sqrt, where
from numba_darknet.kernels.maths import absolute, clamp
from numba_darknet.kernels.passes import kernel
from numba_darknet.kernels.records import Record
from numba_darknet.kernels.tensor import Pixel, Tensor

# The block is read as rows of this length. No row holds parts of two arrays.
ROW = 64
# A row's rule: a factor on the rate, the decay, the first iteration that changes it, the largest
# size of a value and of a velocity, and how many of its values are not padding. The last is below 1
# for a rolling statistic of batch norm: the share of the old value that an update keeps.
FACTOR, DECAY, FIRST, LIMIT, VELOCITY_LIMIT, LENGTH, KEPT, RULE_FLOATS = range(8)
# What the host writes for each update. The gains undo the bias of Adam's young averages, and the
# last is the share of the weights' moving average that stays.
RATE, NUMBER, MEAN_GAIN, SQUARE_GAIN, STAYING, PACE_FLOATS = range(6)
ROLLING_RATE = 0.01


class RollingAverages(Record):
    """Sums with such arguments move these two arrays of the gradient block by `ROLLING_RATE`."""

    recent_mean: Floats
    recent_variance: Floats


class Descent(Record):
    """`rules` holds a rule for each row."""

    values: Tensor
    gradients: Tensor
    velocities: Tensor
    rules: Floats
    pace: Floats
    momentum: float


class Adam(Descent):
    """`velocities` and `momentum` are those of the mean gradient."""

    squares: Tensor
    square_momentum: float
    epsilon: float


class Averaging(Record):
    values: Tensor
    averages: Tensor
    pace: Floats


class Inspection(Record):
    """`totals` gets a sum for each of the `ROW` columns."""

    gradients: Tensor
    rules: Floats
    totals: Floats


class RowScaling(Record):
    gradients: Tensor
    factors: Floats


@kernel
def add_gradient_sizes(a: Inspection, row: Pixel, c: Lanes, totals: Registers, origin: int) -> None:
    is_used = numbered(c) < a.rules[RULE_FLOATS * row.at + LENGTH]  # padding may hold anything
    totals[0] += where(is_used, absolute(a.gradients[row.at, c]), 0.0)


@kernel
def finish_gradient_sizes(a: Inspection, c: Lanes, totals: Registers) -> None:
    a.totals[c] = totals[0]


@kernel
def scale_gradients(a: RowScaling, row: Pixel, c: Lanes) -> None:
    if a.factors[row.at] != 1:
        a.gradients[row.at, c] = a.factors[row.at] * a.gradients[row.at, c]


@device
def _is_done_early(a: Descent, rule: Floats, row: Pixel, c: Lanes) -> bool:
    """Moves a rolling statistic on. Says whether the row takes no step along its gradient."""
    if rule[KEPT] < 1:
        a.values[row.at, c] = rule[KEPT] * a.values[row.at, c] + a.gradients[row.at, c]
        a.gradients[row.at, c] = 0.0
        return True
    return bool(a.pace[NUMBER] < rule[FIRST])  # as in Darknet, the gradients pile up meanwhile


@kernel
def average(a: Averaging, row: Pixel, c: Lanes) -> None:
    value = a.values[row.at, c]
    a.averages[row.at, c] = value + a.pace[STAYING] * (a.averages[row.at, c] - value)


@kernel
def sgd_update(a: Descent, row: Pixel, c: Lanes) -> None:
    rule = a.rules + RULE_FLOATS * row.at
    if _is_done_early(a, rule, row, c):
        return
    # As in Darknet the velocity holds raw gradients, so a change of rate acts at once.
    value = a.values[row.at, c]
    velocity = a.velocities[row.at, c] + a.gradients[row.at, c] - rule[DECAY] * value
    velocity = clamp(velocity, -rule[VELOCITY_LIMIT], rule[VELOCITY_LIMIT])
    value += a.pace[RATE] * rule[FACTOR] * velocity
    a.values[row.at, c] = clamp(value, -rule[LIMIT], rule[LIMIT])
    a.velocities[row.at, c] = a.momentum * velocity
    a.gradients[row.at, c] = 0.0


@kernel
def adam_update(a: Adam, row: Pixel, c: Lanes) -> None:
    rule = a.rules + RULE_FLOATS * row.at
    if _is_done_early(a, rule, row, c):
        return
    value = a.values[row.at, c]
    gradient = a.gradients[row.at, c] - rule[DECAY] * value
    mean = a.momentum * a.velocities[row.at, c] + (1 - a.momentum) * gradient
    square = (
        a.square_momentum * a.squares[row.at, c] + (1 - a.square_momentum) * gradient * gradient
    )
    size = sqrt(square * a.pace[SQUARE_GAIN]) + a.epsilon
    value += a.pace[RATE] * rule[FACTOR] * where(size == 0, 0.0, mean * a.pace[MEAN_GAIN] / size)
    a.values[row.at, c] = clamp(value, -rule[LIMIT], rule[LIMIT])
    a.velocities[row.at, c], a.squares[row.at, c] = mean, square
    a.gradients[row.at, c] = 0.0

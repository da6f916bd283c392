"""The optimiser's pass over the flat block of all parameters."""

from numba_darknet.kernels.language import Floats, Lanes, sqrt, where
from numba_darknet.kernels.maths import clamp
from numba_darknet.kernels.passes import kernel
from numba_darknet.kernels.records import Record
from numba_darknet.kernels.tensor import Pixel, Tensor

# The block is read as rows of this length. No row holds parts of two arrays.
ROW = 64
# A row's rule: a factor on the rate, the decay, the first iteration that changes it, and the
# largest size of a value and of a velocity.
FACTOR, DECAY, FIRST, LIMIT, VELOCITY_LIMIT, RULE_FLOATS = range(6)
# What the host writes for each update. The gains undo the bias of Adam's young averages, and the
# last is the share of the weights' moving average that stays.
RATE, NUMBER, MEAN_GAIN, SQUARE_GAIN, STAYING, PACE_FLOATS = range(6)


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


@kernel
def average(a: Averaging, row: Pixel, c: Lanes) -> None:
    value = a.values[row.at, c]
    a.averages[row.at, c] = value + a.pace[STAYING] * (a.averages[row.at, c] - value)


@kernel
def descend(a: Descent, row: Pixel, c: Lanes) -> None:
    rule = a.rules + RULE_FLOATS * row.at
    if a.pace[NUMBER] < rule[FIRST]:  # as in Darknet, the gradients pile up meanwhile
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
def descend_adaptively(a: Adam, row: Pixel, c: Lanes) -> None:
    rule = a.rules + RULE_FLOATS * row.at
    if a.pace[NUMBER] < rule[FIRST]:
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

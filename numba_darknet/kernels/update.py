"""The optimiser's pass over the flat block of all parameters."""

from numba_darknet.kernels.language import Floats, Lanes
from numba_darknet.kernels.passes import kernel
from numba_darknet.kernels.records import Record
from numba_darknet.kernels.tensor import Pixel, Tensor

# The block is read as rows of this length. No row holds parts of two arrays.
ROW = 64


class Descent(Record):
    """`rules` holds two numbers for each row: a factor on the rate, and the decay."""

    values: Tensor
    gradients: Tensor
    velocities: Tensor
    rules: Floats
    rate: Floats
    momentum: float


@kernel
def descend(a: Descent, row: Pixel, c: Lanes) -> None:
    # As in Darknet the velocity holds raw gradients, so a change of rate acts at once.
    value = a.values[row.at, c]
    velocity = a.velocities[row.at, c] + a.gradients[row.at, c] - a.rules[2 * row.at + 1] * value
    a.values[row.at, c] = value + a.rate[0] * a.rules[2 * row.at] * velocity
    a.velocities[row.at, c] = a.momentum * velocity
    a.gradients[row.at, c] = 0.0

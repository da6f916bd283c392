"""The factors of a shortcut's operands: learned, one each or one for each channel, or fixed."""

from numba_darknet.kernels.language import Floats, Lanes, Vec, device, maximum, real
from numba_darknet.kernels.maths import LARGEST, exp
from numba_darknet.kernels.passes import kernel
from numba_darknet.kernels.records import Record
from numba_darknet.kernels.tensor import Pixel, Tensor

PLAIN, RELU, SOFTMAX = range(3)
NORMALISATIONS = {"none": PLAIN, "relu": RELU, "softmax": SOFTMAX}
LEAST_WEIGHT, EPSILON = 0.001, 0.0001


class Weighing(Record):
    """`weights` is [operand][`sets`]. `factors` has a pixel for each operand."""

    weights: Floats
    sets: int
    normalisation: int
    factors: Tensor


class Learning(Record):
    """`products` holds, for each operand and channel, the sum of its values times the delta."""

    weighing: Weighing
    products: Tensor
    gradient: Floats


@device
def _raised(a: Weighing, weight: Vec, largest: Vec) -> Vec:
    return maximum(weight, LEAST_WEIGHT) if a.normalisation == RELU else exp(weight - largest)


@kernel
def find_factor(a: Weighing, operand: Pixel, c: Lanes) -> None:
    weights = a.weights + (c.first if a.sets > 1 else 0)
    factor = weights[operand.at * a.sets]
    if a.normalisation != PLAIN:
        largest, total = real(-LARGEST), real(EPSILON)
        for other in range(a.factors.w):
            largest = maximum(largest, weights[other * a.sets])
        for other in range(a.factors.w):
            total += _raised(a, weights[other * a.sets], largest)
        factor = _raised(a, factor, largest) / total
    a.factors[operand.at, c] = factor


@kernel
def add_weight_gradient(a: Learning, operand: Pixel, c: Lanes) -> None:
    """Darknet's slopes, which are not the true derivatives of its normalisations."""
    weighing, total = a.weighing, real(0.0)
    for channel in range(c.first, c.first + (1 if weighing.sets > 1 else a.products.c)):
        total += a.products[operand.at, channel]
    factor = weighing.factors[operand.at, c.first]
    if weighing.normalisation == RELU:
        total *= factor
    elif weighing.normalisation == SOFTMAX:
        total *= factor * (1 - factor)
    a.gradient[operand.at * weighing.sets + c.first] += total

"""Darknet's activations. Each has `value(x, leak)` and `slope(x, y, leak)`, y being its output."""

from collections.abc import Callable

from numba_darknet.kernels.language import Vec, device, maximum, minimum, where
from numba_darknet.kernels.maths import clamp, exp, floor, logistic, tanh
from numba_darknet.kernels.records import Record

SELU_SCALE, SELU_ALPHA = 1.0507, 1.6732
GELU_LINEAR, GELU_CUBIC = 0.797885, 0.035677


class Activation(Record):
    """`leak` is a run-time value, so that the four rectifiers share their kernels."""

    value: Callable[[Vec, float], Vec]
    slope: Callable[[Vec, Vec, float], Vec]
    leak: float = 0.0


@device
def rectifier(x: Vec, leak: float) -> Vec:
    return maximum(x * leak, x)


@device
def rectifier_slope(x: Vec, y: Vec, leak: float) -> Vec:
    return where(y > 0, 1.0, leak)


@device
def reverse_leaky_slope(x: Vec, y: Vec, leak: float) -> Vec:
    return where(y > 0, 1.0, 1 / leak)


@device
def sigmoid(x: Vec, leak: float) -> Vec:
    return logistic(x)


@device
def sigmoid_slope(x: Vec, y: Vec, leak: float) -> Vec:
    return y * (1 - y)


@device
def loggy(x: Vec, leak: float) -> Vec:
    return tanh(x * 0.5)


@device
def loggy_slope(x: Vec, y: Vec, leak: float) -> Vec:
    return (1 - y * y) * 0.5


@device
def hyperbolic(x: Vec, leak: float) -> Vec:
    return tanh(x)


@device
def hyperbolic_slope(x: Vec, y: Vec, leak: float) -> Vec:
    return 1 - y * y


@device
def relu6(x: Vec, leak: float) -> Vec:
    return clamp(x, 0.0, 6.0)


@device
def relu6_slope(x: Vec, y: Vec, leak: float) -> Vec:
    return where((y > 0) & (y < 6), 1.0, 0.0)


@device
def ramp(x: Vec, leak: float) -> Vec:
    return maximum(0.0, x) + 0.1 * x


@device
def ramp_slope(x: Vec, y: Vec, leak: float) -> Vec:
    return where(y > 0, 1.1, 0.1)


@device
def elu(x: Vec, leak: float) -> Vec:
    return where(x >= 0, x, exp(x) - 1)


@device
def elu_slope(x: Vec, y: Vec, leak: float) -> Vec:
    return where(y >= 0, 1.0, y + 1)


@device
def selu(x: Vec, leak: float) -> Vec:
    return SELU_SCALE * where(x >= 0, x, SELU_ALPHA * (exp(x) - 1))


@device
def selu_slope(x: Vec, y: Vec, leak: float) -> Vec:
    return where(y >= 0, SELU_SCALE, y + SELU_SCALE * SELU_ALPHA)


@device
def plse(x: Vec, leak: float) -> Vec:
    return where(x < -4, 0.01 * (x + 4), where(x > 4, 0.01 * (x - 4) + 1, 0.125 * x + 0.5))


@device
def plse_slope(x: Vec, y: Vec, leak: float) -> Vec:
    return where((y < 0) | (y > 1), 0.01, 0.125)


@device
def hardtan(x: Vec, leak: float) -> Vec:
    return clamp(x, -1.0, 1.0)


@device
def hardtan_slope(x: Vec, y: Vec, leak: float) -> Vec:
    return where((y > -1) & (y < 1), 1.0, 0.0)


@device
def lhtan(x: Vec, leak: float) -> Vec:
    return where(x < 0, 0.001 * x, where(x > 1, 0.001 * (x - 1) + 1, x))


@device
def lhtan_slope(x: Vec, y: Vec, leak: float) -> Vec:
    return where((y > 0) & (y < 1), 1.0, 0.001)


@device
def stair(x: Vec, leak: float) -> Vec:
    half, whole = floor(x * 0.5), floor(x)
    return half + where(whole == 2 * half, 0.0, x - whole)


@device
def stair_slope(x: Vec, y: Vec, leak: float) -> Vec:
    return where(floor(y) == y, 0.0, 1.0)


@device
def swish(x: Vec, leak: float) -> Vec:
    return x / (1 + exp(-x))


@device
def swish_slope(x: Vec, y: Vec, leak: float) -> Vec:
    return y + logistic(x) * (1 - y)


@device
def mish(x: Vec, leak: float) -> Vec:
    # tanh(ln(1 + e)) is n / (n + 2) with n = e(e + 2). From x = 20 on it rounds to 1.
    e = exp(minimum(20.0, x))
    n = e * (e + 2)
    return x * (n / (n + 2))


@device
def mish_slope(x: Vec, y: Vec, leak: float) -> Vec:
    e = exp(minimum(20.0, x))
    n = e * (e + 2)
    inverse = 1 / (n + 2)
    return n * inverse + 4 * x * (e * inverse) * ((e + 1) * inverse)


@device
def hard_mish(x: Vec, leak: float) -> Vec:
    return where(x <= -2, 0.0, where(x > 0, x, x * x * 0.5 + x))


@device
def hard_mish_slope(x: Vec, y: Vec, leak: float) -> Vec:
    return where(x > 0, 1.0, where(x > -2, x + 1, 0.0))


@device
def gelu(x: Vec, leak: float) -> Vec:
    return x * logistic(2 * x * (GELU_LINEAR + GELU_CUBIC * x * x))


@device
def gelu_slope(x: Vec, y: Vec, leak: float) -> Vec:
    # Darknet takes this slope at the output, not the input; trained models depend on it.
    s = logistic(2 * y * (GELU_LINEAR + GELU_CUBIC * y * y))
    return s + 2 * y * s * (1 - s) * (GELU_LINEAR + 3 * GELU_CUBIC * y * y)


ACTIVATIONS = {
    "linear": Activation(rectifier, rectifier_slope, 1.0),
    "relu": Activation(rectifier, rectifier_slope, 0.0),
    "leaky": Activation(rectifier, rectifier_slope, 0.1),
    "relie": Activation(rectifier, rectifier_slope, 0.01),
    "revleaky": Activation(rectifier, reverse_leaky_slope, 0.1),
    "logistic": Activation(sigmoid, sigmoid_slope),
    "loggy": Activation(loggy, loggy_slope),
    "tanh": Activation(hyperbolic, hyperbolic_slope),
    "relu6": Activation(relu6, relu6_slope),
    "ramp": Activation(ramp, ramp_slope),
    "elu": Activation(elu, elu_slope),
    "selu": Activation(selu, selu_slope),
    "plse": Activation(plse, plse_slope),
    "hardtan": Activation(hardtan, hardtan_slope),
    "lhtan": Activation(lhtan, lhtan_slope),
    "stair": Activation(stair, stair_slope),
    "swish": Activation(swish, swish_slope),
    "mish": Activation(mish, mish_slope),
    "hard_mish": Activation(hard_mish, hard_mish_slope),
    "gelu": Activation(gelu, gelu_slope),
}
ALIASES = {"sigmoid": "logistic", "silu": "swish"}
LINEAR = ACTIVATIONS["linear"]
# All other slopes follow from the output alone, so no input has to be kept for them.
NEED_INPUT = {"swish", "mish", "hard_mish"}

"""Darknet's activations. A slope is given the input `x` and the output `y`."""

from numba_darknet.kernels.activation_registry import ACTIVATIONS, Activation, register_activation
from numba_darknet.kernels.language import Vec, device, maximum, minimum, where
from numba_darknet.kernels.maths import clamp, exp, floor, logistic, tanh

__all__ = ["ACTIVATIONS", "ALIASES", "LINEAR", "Activation"]

SELU_SCALE, SELU_ALPHA = 1.0507, 1.6732
GELU_LINEAR, GELU_CUBIC = 0.797885, 0.035677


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
def sigmoid(x: Vec) -> Vec:
    return logistic(x)


@device
def sigmoid_slope(x: Vec, y: Vec) -> Vec:
    return y * (1 - y)


@device
def loggy(x: Vec) -> Vec:
    return tanh(x * 0.5)


@device
def loggy_slope(x: Vec, y: Vec) -> Vec:
    return (1 - y * y) * 0.5


@device
def hyperbolic(x: Vec) -> Vec:
    return tanh(x)


@device
def hyperbolic_slope(x: Vec, y: Vec) -> Vec:
    return 1 - y * y


@device
def relu6(x: Vec) -> Vec:
    return clamp(x, 0.0, 6.0)


@device
def relu6_slope(x: Vec, y: Vec) -> Vec:
    return where((y > 0) & (y < 6), 1.0, 0.0)


@device
def ramp(x: Vec) -> Vec:
    return maximum(0.0, x) + 0.1 * x


@device
def ramp_slope(x: Vec, y: Vec) -> Vec:
    return where(y > 0, 1.1, 0.1)


@device
def elu(x: Vec) -> Vec:
    return where(x >= 0, x, exp(x) - 1)


@device
def elu_slope(x: Vec, y: Vec) -> Vec:
    return where(y >= 0, 1.0, y + 1)


@device
def selu(x: Vec) -> Vec:
    return SELU_SCALE * where(x >= 0, x, SELU_ALPHA * (exp(x) - 1))


@device
def selu_slope(x: Vec, y: Vec) -> Vec:
    return where(y >= 0, SELU_SCALE, y + SELU_SCALE * SELU_ALPHA)


@device
def plse(x: Vec) -> Vec:
    return where(x < -4, 0.01 * (x + 4), where(x > 4, 0.01 * (x - 4) + 1, 0.125 * x + 0.5))


@device
def plse_slope(x: Vec, y: Vec) -> Vec:
    return where((y < 0) | (y > 1), 0.01, 0.125)


@device
def hardtan(x: Vec) -> Vec:
    return clamp(x, -1.0, 1.0)


@device
def hardtan_slope(x: Vec, y: Vec) -> Vec:
    return where((y > -1) & (y < 1), 1.0, 0.0)


@device
def lhtan(x: Vec) -> Vec:
    return where(x < 0, 0.001 * x, where(x > 1, 0.001 * (x - 1) + 1, x))


@device
def lhtan_slope(x: Vec, y: Vec) -> Vec:
    return where((y > 0) & (y < 1), 1.0, 0.001)


@device
def stair(x: Vec) -> Vec:
    half, whole = floor(x * 0.5), floor(x)
    return half + where(whole == 2 * half, 0.0, x - whole)


@device
def stair_slope(x: Vec, y: Vec) -> Vec:
    return where(floor(y) == y, 0.0, 1.0)


@device
def swish(x: Vec) -> Vec:
    return x / (1 + exp(-x))


@device
def swish_slope(x: Vec, y: Vec) -> Vec:
    return y + logistic(x) * (1 - y)


@device
def mish(x: Vec) -> Vec:
    # tanh(ln(1 + e)) is n / (n + 2) with n = e(e + 2). From x = 20 on it rounds to 1.
    e = exp(minimum(20.0, x))
    n = e * (e + 2)
    return x * (n / (n + 2))


@device
def mish_slope(x: Vec, y: Vec) -> Vec:
    e = exp(minimum(20.0, x))
    n = e * (e + 2)
    inverse = 1 / (n + 2)
    return n * inverse + 4 * x * (e * inverse) * ((e + 1) * inverse)


@device
def hard_mish(x: Vec) -> Vec:
    return where(x <= -2, 0.0, where(x > 0, x, x * x * 0.5 + x))


@device
def hard_mish_slope(x: Vec, y: Vec) -> Vec:
    return where(x > 0, 1.0, where(x > -2, x + 1, 0.0))


@device
def gelu(x: Vec) -> Vec:
    return x * logistic(2 * x * (GELU_LINEAR + GELU_CUBIC * x * x))


@device
def gelu_slope(x: Vec, y: Vec) -> Vec:
    # Darknet takes this slope at the output, not the input; trained models depend on it.
    s = logistic(2 * y * (GELU_LINEAR + GELU_CUBIC * y * y))
    return s + 2 * y * s * (1 - s) * (GELU_LINEAR + 3 * GELU_CUBIC * y * y)


register_activation("linear", rectifier, rectifier_slope, constant=1.0)
register_activation("relu", rectifier, rectifier_slope, constant=0.0)
register_activation("leaky", rectifier, rectifier_slope, constant=0.1)
register_activation("relie", rectifier, rectifier_slope, constant=0.01)
register_activation("revleaky", rectifier, reverse_leaky_slope, constant=0.1)
register_activation("logistic", sigmoid, sigmoid_slope)
register_activation("loggy", loggy, loggy_slope)
register_activation("tanh", hyperbolic, hyperbolic_slope)
register_activation("relu6", relu6, relu6_slope)
register_activation("ramp", ramp, ramp_slope)
register_activation("elu", elu, elu_slope)
register_activation("selu", selu, selu_slope)
register_activation("plse", plse, plse_slope)
register_activation("hardtan", hardtan, hardtan_slope)
register_activation("lhtan", lhtan, lhtan_slope)
register_activation("stair", stair, stair_slope)
register_activation("swish", swish, swish_slope)
register_activation("mish", mish, mish_slope)
register_activation("hard_mish", hard_mish, hard_mish_slope)
register_activation("gelu", gelu, gelu_slope)

ALIASES = {"sigmoid": "logistic", "silu": "swish"}
ACTIVATIONS.reserve(ALIASES)
LINEAR = ACTIVATIONS["linear"]

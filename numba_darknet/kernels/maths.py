"""Elementary functions in float32, from arithmetic alone, so that all targets agree."""

import math

from numba_darknet.kernels.language import (
    Vec,
    device,
    exponent_of,
    maximum,
    minimum,
    power_of_two,
    where,
)

PI = math.pi
LOG2_E = 1 / math.log(2)
# ln 2 in two parts; the first has so few bits that whole multiples of it are exact.
LN2_HIGH = 355 / 512
LN2_LOW = math.log(2) - LN2_HIGH
# Adding this leaves a float32 no bits for a fraction.
ROUNDER = 1.5 * 2**23
LARGEST = 3.4028234e38


@device
def absolute(x: Vec) -> Vec:
    return maximum(-x, x)


@device
def clamp(x: Vec, low: Vec | float, high: Vec | float) -> Vec:
    return minimum(high, maximum(low, x))


@device
def floor(x: Vec) -> Vec:
    nearest = (x + ROUNDER) - ROUNDER
    return where(absolute(x) < 2.0**22, where(nearest > x, nearest - 1, nearest), x)


@device
def exp(x: Vec) -> Vec:
    """Within 3e-7 of e^x; zero below -87.7 and infinite above 88.4."""
    x = minimum(89.0, maximum(-88.0, x))
    whole = (x * LOG2_E + ROUNDER) - ROUNDER
    r = x - whole * LN2_HIGH - whole * LN2_LOW
    # The best fit of degree five, in pairs of terms that need not wait for each other.
    square = r * r
    tail = (0.499991477 + r * 0.166676372) + square * (0.0418980978 + r * 0.00829028431)
    return ((1 + r * 0.999999702) + square * tail) * power_of_two(whole)


@device
def log(x: Vec) -> Vec:
    """Of a positive `x`. Zero gives about -88, which keeps a cost finite."""
    x = maximum(1.2e-38, x)
    whole = exponent_of(x * 1.4142135)
    mantissa = x * power_of_two(-whole)
    s = (mantissa - 1) / (mantissa + 1)
    t = s * s
    series = 2 * s * (1 + t * (1 / 3 + t * (1 / 5 + t * (1 / 7 + t * (1 / 9)))))
    return series + whole * LN2_LOW + whole * LN2_HIGH


@device
def atan(x: Vec) -> Vec:
    """Of an `x` that is not negative, infinity included."""
    large, middle = x > 2.4142135, x > 0.41421356
    r = where(large, -1 / x, where(middle, (x - 1) / (x + 1), x))
    t = r * r
    tail = 1 / 7 - t * (1 / 9 - t * (1 / 11 - t * (1 / 13 - t * (1 / 15))))
    series = r * (1 - t * (1 / 3 - t * (1 / 5 - t * tail)))
    return where(large, PI / 2, where(middle, PI / 4, 0.0)) + series


@device
def logistic(x: Vec) -> Vec:
    return 1 / (1 + exp(-x))


@device
def tanh(x: Vec) -> Vec:
    # Near zero the exponential form cancels to nothing.
    t = x * x
    small = x * (1 - t * (1 / 3 - t * (2 / 15 - t * (17 / 315))))
    return where(t < 0.04, small, 1 - 2 / (exp(2 * x) + 1))

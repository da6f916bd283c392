"""Passes that multiply value by value: by a number for each channel, or by another tensor."""

from numba_darknet.kernels.activation_registry import activate
from numba_darknet.kernels.activations import Activation
from numba_darknet.kernels.language import Floats, Lanes
from numba_darknet.kernels.passes import Elementwise, kernel
from numba_darknet.kernels.records import Record
from numba_darknet.kernels.tensor import Deposit, Pixel, Tensor, deposit


class Scaling(Record):
    x: Tensor
    y: Tensor
    scale: Floats
    shift: Floats
    activation: Activation


class Multiplying(Record):
    x: Tensor
    factors: Tensor
    target: Deposit


def scale_and_shift(
    x: Tensor, y: Tensor, scale: Floats, shift: Floats, activation: Activation
) -> Elementwise:
    return Elementwise(scale_values, Scaling(x, y, scale, shift, activation), y.extent, effort=4)


def multiply(x: Tensor, factors: Tensor, target: Deposit) -> Elementwise:
    return Elementwise(multiply_values, Multiplying(x, factors, target), x.extent, effort=2)


@kernel
def scale_values(a: Scaling, pixel: Pixel, c: Lanes) -> None:
    x = a.x[pixel.at, c] * a.scale[c] + a.shift[c]
    a.y[pixel.at, c] = activate(a.activation, x)


@kernel
def multiply_values(a: Multiplying, pixel: Pixel, c: Lanes) -> None:
    deposit(a.target, pixel.at, c, a.x[pixel.at, c] * a.factors[pixel.at, c])

"""The passes of [shortcut], whose operands may differ in shape."""

from dataclasses import replace

from numba_darknet.kernels.activation_registry import activate
from numba_darknet.kernels.activations import Activation
from numba_darknet.kernels.language import (
    Floats,
    Lanes,
    Registers,
    Vec,
    device,
    divide,
    numbered,
    real,
    splat,
    where,
)
from numba_darknet.kernels.passes import Elementwise, kernel
from numba_darknet.kernels.records import Record
from numba_darknet.kernels.tensor import Deposit, Extent, Pixel, Tensor, deposit, pixel_at


class View(Record):
    """A tensor seen from one of another shape, whose every `up`-th pixel meets its every `down`-th.

    Nothing is averaged or repeated: pixels and channels that meet none see zero.
    """

    tensor: Tensor
    up: int
    down: int
    rows: int
    columns: int
    same_shape: bool


class Adding(Record):
    x: Tensor
    other: View
    y: Tensor
    activation: Activation


class Returning(Record):
    delta: View
    input_delta: Deposit


class WeightedView(Record):
    source: View
    factors: Floats
    target: Deposit


class Correlating(Record):
    x: View
    delta: Tensor
    sums: Floats


def weighted_view(source: Tensor, factors: Tensor, operand: int, target: Deposit) -> Elementwise:
    view = WeightedView(any_view(source, target), factors.data + operand * factors.step, target)
    return Elementwise(deposit_weighted_view, view, target.extent, effort=4)


def any_view(tensor: Tensor, viewer: Extent) -> View:
    """For rare passes, which do not merit a second kernel for equal shapes."""
    return replace(view_of(tensor, viewer), same_shape=False)


def view_of(tensor: Tensor, viewer: Extent) -> View:
    up, down = max(1, viewer.w // tensor.w), max(1, tensor.w // viewer.w)
    # Widths alone decide the steps, so a height in another ratio may end sooner.
    rows = min(tensor.h, viewer.h, (tensor.h - 1) // down + 1, (viewer.h - 1) // up + 1)
    same_shape = (tensor.h, tensor.w, tensor.c) == (viewer.h, viewer.w, viewer.c)
    return View(tensor, up, down, rows, min(tensor.w, viewer.w), same_shape)


@device
def _seen(view: View, pixel: Pixel, c: Lanes) -> Vec:
    tensor = view.tensor
    if view.same_shape:
        return tensor[pixel.at, c]
    y, between_rows = divide(pixel.y, view.up)
    x, between_columns = divide(pixel.x, view.up)
    if (
        between_rows
        or between_columns
        or y >= view.rows
        or x >= view.columns
        or c.first >= tensor.c
    ):
        return splat(0.0, c)
    values = tensor[pixel_at(tensor, pixel.image, y * view.down, x * view.down), c]
    return where(numbered(c) < real(tensor.c), values, 0.0)


@kernel
def add_view(a: Adding, pixel: Pixel, c: Lanes) -> None:
    total = a.x[pixel.at, c] + _seen(a.other, pixel, c)
    a.y[pixel.at, c] = activate(a.activation, total)


@kernel
def deposit_view(a: Returning, pixel: Pixel, c: Lanes) -> None:
    deposit(a.input_delta, pixel.at, c, _seen(a.delta, pixel, c))


@kernel
def deposit_weighted_view(a: WeightedView, pixel: Pixel, c: Lanes) -> None:
    deposit(a.target, pixel.at, c, a.factors[c] * _seen(a.source, pixel, c))


@kernel
def add_products(a: Correlating, pixel: Pixel, c: Lanes, totals: Registers, origin: int) -> None:
    totals[0] += a.delta[pixel.at, c] * _seen(a.x, pixel, c)


@kernel
def store_products(a: Correlating, c: Lanes, totals: Registers) -> None:
    a.sums[c] = totals[0]

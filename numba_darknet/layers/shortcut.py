"""[shortcut]: the previous layer's output plus earlier ones, then the activation."""

from dataclasses import dataclass

from numba_darknet.graph.emitter import Emitter
from numba_darknet.graph.layer import Shape
from numba_darknet.kernels.activations import LINEAR, Activation
from numba_darknet.kernels.copies import copy
from numba_darknet.kernels.language import Lanes, Vec, device, divide, numbered, real, splat, where
from numba_darknet.kernels.passes import Elementwise, kernel
from numba_darknet.kernels.records import Record
from numba_darknet.kernels.tensor import Deposit, Extent, Pixel, Tensor, deposit, pixel_at
from numba_darknet.layers.parts.activated import Activated


@dataclass(frozen=True, kw_only=True)
class Shortcut(Activated):
    from_: tuple[int, ...]

    UNSUPPORTED = frozenset({"weights_type", "weights_normalization", "alpha", "beta"})

    def sources(self) -> tuple[int, ...]:
        return self.index - 1, *self.earlier("from", self.from_)

    def is_plain_sum(self, *inputs: Shape) -> bool:
        return self.function is LINEAR and len(inputs) == 2 and inputs[0] == inputs[1]

    def emit_forward(self, e: Emitter) -> None:
        x, *others = e.inputs
        y, activation = self.destination(e)
        for remaining, other in zip(reversed(range(len(others))), others, strict=True):
            adding = Adding(x, _view(other, y), y, LINEAR if remaining else activation)
            e.run(Elementwise(add_view, adding, y.extent, effort=3))
            x = y
        self.emit_activation(e)

    def emit_backward(self, e: Emitter) -> None:
        self.emit_activation_backward(e)
        for index in range(len(e.inputs)):
            if (delta := e.input_delta(index)) is not None:
                view = _view(e.delta, delta)
                if view.same_shape:
                    e.run(copy(e.delta, delta))
                else:
                    e.run(Elementwise(deposit_view, Returning(view, delta), delta.extent, effort=3))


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


def _view(tensor: Tensor, viewer: Extent) -> View:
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
    a.y[pixel.at, c] = a.activation.value(total, a.activation.leak)


@kernel
def deposit_view(a: Returning, pixel: Pixel, c: Lanes) -> None:
    deposit(a.input_delta, pixel.at, c, _seen(a.delta, pixel, c))

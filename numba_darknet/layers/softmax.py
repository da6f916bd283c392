"""[softmax]: probabilities over equal runs of the flat input, with a cross-entropy loss."""

from dataclasses import dataclass
from typing import Annotated

from numba_darknet.graph.emitter import Emitter
from numba_darknet.graph.layer import Layer, Shape
from numba_darknet.graph.options import Positive, Range
from numba_darknet.kernels.language import Lanes, Vec, device, divide, maximum, real, where
from numba_darknet.kernels.maths import LARGEST, exp, log
from numba_darknet.kernels.passes import Elementwise, kernel
from numba_darknet.kernels.records import Record
from numba_darknet.kernels.tensor import Deposit, Pixel, Tensor, deposit
from numba_darknet.layers.parts.comparing import emit_comparison


@dataclass(frozen=True, kw_only=True)
class Softmax(Layer):
    groups: Positive = 1
    temperature: Annotated[float, Range(1e-30)] = 1.0
    noloss: bool = False

    FLAT = True
    HAS_LOSS = True
    UNSUPPORTED = frozenset({"tree", "spatial"})

    def shape(self, *inputs: Shape) -> Shape:
        size = inputs[0].size
        if size % self.groups:
            cause = f"cannot split {size} inputs into {self.groups} groups."
            raise self.error("groups", cause, "Make groups a divisor of the inputs.")
        return Shape(size, 1, 1)

    def emit_forward(self, e: Emitter) -> None:
        y = e.output
        length = y.c // self.groups
        work = Softening(e.inputs[0], y, 0, length, length, 1 / self.temperature, flattens=True)
        e.run(Elementwise(soften, work, y.with_channels(self.groups), True, effort=20 * length))

    def emit_loss(self, e: Emitter) -> None:
        if not self.noloss:
            emit_comparison(e, cross_entropy)

    def emit_backward(self, e: Emitter) -> None:
        # No Jacobian, as in Darknet: so a [cost] after it doubles the gradient.
        if (delta := e.input_delta()) is not None:
            e.run(Elementwise(unflatten, Unflattening(e.delta, delta), delta.extent, scalar=True))


class Softening(Record):
    """Group g of a pixel of `y` is the `length` channels from `first + g * step` on."""

    x: Tensor
    y: Tensor
    first: int
    step: int
    length: int
    sharpness: float
    flattens: bool


class Unflattening(Record):
    flat: Tensor
    target: Deposit


@device
def cross_entropy(p: Vec, truth: Vec) -> tuple[Vec, Vec]:
    # Darknet does not weight the cost by the truth.
    return where(truth != 0, -log(p), 0.0), truth - p


@device
def _input(a: Softening, pixel: int, index: int) -> Vec:
    if not a.flattens:
        return a.x[pixel, index]
    channel, at = divide(index, a.x.h * a.x.w)
    return a.x[pixel * a.x.h * a.x.w + at, channel]


@kernel
def soften(a: Softening, pixel: Pixel, group: Lanes) -> None:
    first = a.first + group.first * a.step
    largest, total = real(-LARGEST), real(0.0)
    for index in range(first, first + a.length):
        largest = maximum(largest, _input(a, pixel.at, index))
    for index in range(first, first + a.length):
        share = exp((_input(a, pixel.at, index) - largest) * a.sharpness)
        a.y[pixel.at, index] = share
        total += share
    for index in range(first, first + a.length):
        a.y[pixel.at, index] = a.y[pixel.at, index] / total


@kernel
def unflatten(a: Unflattening, pixel: Pixel, c: Lanes) -> None:
    target = a.target
    index = (c.first * target.h + pixel.y) * target.w + pixel.x
    deposit(target, pixel.at, c, a.flat[pixel.image, index])

"""[maxpool]: the largest value in each window. Positions outside the map never win."""

from dataclasses import dataclass

from numba_darknet.graph.emitter import Emitter
from numba_darknet.graph.layer import Layer, Shape
from numba_darknet.graph.options import Count, Positive
from numba_darknet.kernels.language import Lanes, divide, maximum, minimum, real, splat, where
from numba_darknet.kernels.maths import LARGEST
from numba_darknet.kernels.passes import Elementwise, Window, kernel
from numba_darknet.kernels.records import Record
from numba_darknet.kernels.tensor import ABSENT, Deposit, Pixel, Tensor, deposit, pixel_at


@dataclass(frozen=True, kw_only=True)
class Maxpool(Layer):
    stride: Positive = 1
    stride_x: Positive | None = None
    stride_y: Positive | None = None
    size: Positive | None = None
    padding: Count | None = None

    HARMLESS = frozenset({"out_channels"})
    UNSUPPORTED = frozenset({"antialiasing", "maxpool_depth", "maxpool_zero_nonmax"})

    @property
    def total_padding(self) -> int:
        """Of both sides together; an odd pixel goes to the bottom and right."""
        return (self.size or self.stride) - 1 if self.padding is None else self.padding

    @property
    def window(self) -> Window:
        size, pad = self.size or self.stride, self.total_padding // 2
        strides = self.stride_y or self.stride, self.stride_x or self.stride
        return Window(size, size, *strides, pad, pad)

    def shape(self, *inputs: Shape) -> Shape:
        x, window = inputs[0], self.window
        slack = self.total_padding - window.size_x
        return Shape(
            x.c, (x.h + slack) // window.stride_y + 1, (x.w + slack) // window.stride_x + 1
        )

    def emit_forward(self, e: Emitter) -> None:
        learning = e.training and not e.frozen
        winners = e.tensor("winners", e.output) if learning else ABSENT
        pooling = Pooling(e.inputs[0], e.output, self.window, winners, learning)
        e.run(Elementwise(take_maximum, pooling, e.output.extent, effort=self.window.taps))

    def emit_backward(self, e: Emitter) -> None:
        if (delta := e.input_delta()) is not None:
            window = self.window
            arguments = Unpooling(e.delta, delta, window, e.tensor("winners", e.output))
            effort = 4 + window.taps // (window.stride_x * window.stride_y)
            e.run(Elementwise(reward_winners, arguments, delta.extent, effort=effort))


class Pooling(Record):
    """`winners` gets the number of the tap that each maximum came from."""

    x: Tensor
    y: Tensor
    window: Window
    winners: Tensor
    keeps_winners: bool


class Unpooling(Record):
    delta: Tensor
    input_delta: Deposit
    window: Window
    winners: Tensor


@kernel
def take_maximum(a: Pooling, pixel: Pixel, c: Lanes) -> None:
    x, w = a.x, a.window
    top, left = pixel.y * w.stride_y - w.pad_y, pixel.x * w.stride_x - w.pad_x
    corner = pixel_at(x, pixel.image, top, left)
    best, winner = splat(-LARGEST, c), splat(-1.0, c)
    for ty in range(maximum(0, -top), minimum(w.size_y, x.h - top)):
        for tx in range(maximum(0, -left), minimum(w.size_x, x.w - left)):
            value = x[corner + ty * x.w + tx, c]
            winner = where(value > best, real(ty * w.size_x + tx), winner)
            best = maximum(value, best)
    a.y[pixel.at, c] = best
    if a.keeps_winners:
        a.winners[pixel.at, c] = winner


@kernel
def reward_winners(a: Unpooling, pixel: Pixel, c: Lanes) -> None:
    """Each input asks the windows that hold it, so that no two calls write one place."""
    delta, w, total = a.delta, a.window, splat(0.0, c)
    y, ty = divide(pixel.y + w.pad_y, w.stride_y)
    last_x, first_tx = divide(pixel.x + w.pad_x, w.stride_x)
    while y >= 0 and ty < w.size_y:
        x, tx = last_x, first_tx
        while x >= 0 and tx < w.size_x:
            if y < delta.h and x < delta.w:
                at = pixel_at(delta, pixel.image, y, x)
                total += where(a.winners[at, c] == real(ty * w.size_x + tx), delta[at, c], 0.0)
            x, tx = x - 1, tx + w.stride_x
        y, ty = y - 1, ty + w.stride_y
    deposit(a.input_delta, pixel.at, c, total)

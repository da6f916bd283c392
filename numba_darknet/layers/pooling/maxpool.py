"""[maxpool]: the largest value in each window. Positions outside the map never win."""

from dataclasses import replace

from numba_darknet.graph.emitter import Emitter
from numba_darknet.graph.layer import Layer, Shape
from numba_darknet.graph.options import Positive
from numba_darknet.kernels.language import (
    Bytes,
    Lanes,
    divide,
    maximum,
    minimum,
    real,
    splat,
    where,
)
from numba_darknet.kernels.maths import LARGEST
from numba_darknet.kernels.passes import Elementwise, Locality, Window, kernel
from numba_darknet.kernels.records import Record
from numba_darknet.kernels.tensor import (
    ABSENT,
    Deposit,
    Extent,
    Pixel,
    Tensor,
    deposit,
    padded,
    pixel_at,
)
from numba_darknet.layers.conv.antialiasing import Antialiasing, Blur
from numba_darknet.layers.pooling import maxpool_depth
from numba_darknet.layers.pooling.pooled import Pooled
from numba_darknet.layers.registry import register_layer

# Windows that overlap this much are cheaper as a maximum along rows and one along columns.
LEAST_SEPARATED = 5
MOST_TAPS_IN_A_BYTE = 255  # the last value means that no tap won


@register_layer("maxpool")
class Maxpool(Pooled):
    antialiasing: Antialiasing = 0
    maxpool_depth: bool = False
    out_channels: Positive = 1

    UNSUPPORTED = frozenset({"maxpool_zero_nonmax"})

    @property
    def window(self) -> Window:
        window = super().window
        return replace(window, stride_y=1, stride_x=1) if self.antialiasing else window

    def pooled_shape(self, x: Shape) -> Shape:
        if not self.maxpool_depth:
            return super().pooled_shape(x)
        if self.out_channels > x.c:
            cause = f"cannot pool {x.c} channels into {self.out_channels}."
            raise self.error("out_channels", cause, f"Make out_channels at most {x.c}.")
        return Shape(self.out_channels, x.h, x.w)

    def blur(self, x: Shape | Extent) -> Blur:
        return Blur(self.antialiasing, self.pooled_shape(Shape(x.c, x.h, x.w)), *self.strides)

    def shape(self, *inputs: Shape) -> Shape:
        return self.blur(inputs[0]).shape

    @property
    def radius(self) -> int | None:
        """Of a centred window that keeps the shape. Two of these in a row add their radii."""
        size, plain = self.window.size_x, not (self.antialiasing or self.maxpool_depth)
        centred = size % 2 == 1 and self.total_padding == size - 1
        return size // 2 if plain and centred and self.strides == (1, 1) else None

    def remainder_after(self, sibling: Layer) -> Layer | None:
        done = sibling.radius if isinstance(sibling, Maxpool) else None
        if not done or self.radius is None or self.radius <= done:
            return None
        return replace(self, size=2 * (self.radius - done) + 1, padding=None)

    def emit_forward(self, e: Emitter) -> None:
        forward = maxpool_depth.emit_forward if self.maxpool_depth else self._emit_pooling
        self.blur(e.inputs[0]).emit_forward(e, forward)

    def emit_backward(self, e: Emitter) -> None:
        backward = maxpool_depth.emit_backward if self.maxpool_depth else self._emit_unpooling
        self.blur(e.inputs[0]).emit_backward(e, backward)

    def _emit_pooling(self, e: Emitter) -> None:
        learning = e.training and not e.frozen
        winners = self._winners(e) if learning else ABSENT
        x, y, window = e.inputs[0], e.output, self.window
        if not learning and window.size_x >= LEAST_SEPARATED * window.stride_x:
            rows = e.tensor("row maxima", Extent(x.n, x.h, y.w, x.c))
            along = replace(window, size_y=1, stride_y=1, pad_y=0)
            pooling = Pooling(x, rows, along, ABSENT, False)
            e.run(Elementwise(maxpool_forward, pooling, rows.extent, effort=4 * along.taps))
            x, window = rows, replace(window, size_x=1, stride_x=1, pad_x=0)
        pooling = Pooling(x, y, window, winners, learning)
        locality = None if learning else Locality(y, x, window)
        effort = 4 * window.taps
        e.run(Elementwise(maxpool_forward, pooling, y.extent, effort=effort, locality=locality))

    def _winners(self, e: Emitter) -> "Tensor | ByteMap":
        y, step = e.output, padded(e.output.c, e.granule)
        if self.window.taps > MOST_TAPS_IN_A_BYTE:
            return e.tensor("winners", y)
        return ByteMap(Bytes(e.floats("winners", y.pixels * step // 4).memory), step)

    def _emit_unpooling(self, e: Emitter) -> None:
        if (delta := e.input_delta()) is not None:
            window = self.window
            arguments = Unpooling(e.delta, delta, window, self._winners(e))
            effort = 4 + window.taps // (window.stride_x * window.stride_y)
            e.run(Elementwise(maxpool_backward, arguments, delta.extent, effort=effort))


class ByteMap(Record):
    """Laid out like a tensor, in a quarter of the memory."""

    data: Bytes
    step: int


class Pooling(Record):
    """`winners` gets the number of the tap that each maximum came from."""

    x: Tensor
    y: Tensor
    window: Window
    winners: Tensor | ByteMap
    keeps_winners: bool


class Unpooling(Record):
    delta: Tensor
    input_delta: Deposit
    window: Window
    winners: Tensor | ByteMap


@kernel
def maxpool_forward(a: Pooling, pixel: Pixel, c: Lanes) -> None:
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
        a.winners.data[pixel.at * a.winners.step + c] = winner


@kernel
def maxpool_backward(a: Unpooling, pixel: Pixel, c: Lanes) -> None:
    """Each input asks the windows that hold it, so that no two calls write one place."""
    delta, w, total = a.delta, a.window, splat(0.0, c)
    y, ty = divide(pixel.y + w.pad_y, w.stride_y)
    last_x, first_tx = divide(pixel.x + w.pad_x, w.stride_x)
    while y >= 0 and ty < w.size_y:
        x, tx = last_x, first_tx
        while x >= 0 and tx < w.size_x:
            if y < delta.h and x < delta.w:
                at = pixel_at(delta, pixel.image, y, x)
                winner = a.winners.data[at * a.winners.step + c]
                total += where(winner == real(ty * w.size_x + tx), delta[at, c], 0.0)
            x, tx = x - 1, tx + w.stride_x
        y, ty = y - 1, ty + w.stride_y
    deposit(a.input_delta, pixel.at, c, total)

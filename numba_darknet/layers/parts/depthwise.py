"""Convolutions with one filter for each channel. They are windows, not matrix products."""

from dataclasses import dataclass

from numba_darknet.graph.emitter import Emitter
from numba_darknet.kernels.language import (
    REGISTER_COUNT,
    Floats,
    Lanes,
    Registers,
    divide,
    gather,
    maximum,
    minimum,
    registers,
    scatter,
    splat,
    unroll,
)
from numba_darknet.kernels.passes import Body, Elementwise, Runs, Sums, kernel
from numba_darknet.kernels.records import Fixed, Record
from numba_darknet.kernels.tensor import Deposit, Pixel, Tensor, deposit, padded, pixel_at
from numba_darknet.layers.parts.convolving import (
    Convolution,
    Interleaved,
    Output,
    convolve,
    convolve_backward,
)


class Square(Record):
    size: Fixed
    stride: Fixed
    pad: int


class Packing(Record):
    """`taps[tap, channel]` from Darknet's [channel][tap], which a negative `tap_step` mirrors."""

    weights: Floats
    tap_step: int
    scale: Floats
    scaled: int
    taps: Tensor


class Sliding(Record):
    x: Tensor
    taps: Tensor
    window: Square
    finish: Body
    arguments: Record


class Backward(Record):
    delta: Tensor
    taps: Tensor
    window: Square
    input_delta: Deposit


class Gradient(Record):
    x: Tensor
    delta: Tensor
    window: Square
    gradient: Floats


@dataclass(frozen=True)
class Depthwise(Convolution):
    @staticmethod
    def suits(general: Convolution) -> bool:
        w = general.window
        return (
            1 < general.groups == general.channels == general.filters
            and w.stride_y == w.stride_x <= w.size_x
            and w.dilation_x == 1
            and w.taps <= REGISTER_COUNT
        )

    @property
    def _square(self) -> Square:
        return Square(self.window.size_x, self.window.stride_x, self.window.pad_x)

    def emit_output(self, e: Emitter, output: Output, scale: Floats | None) -> None:
        sliding = Sliding(e.inputs[0], self._pack(e, scale), self._square, convolve, output)
        e.run(Runs(slide_window, sliding, output.y.extent, effort=2 * self.window.taps))

    def emit_weight_gradient(self, e: Emitter) -> None:
        arguments = Gradient(e.inputs[0], e.delta, self._square, e.gradient("weights"))
        taps, over = self.window.taps, e.delta.extent
        e.run(Sums(add_tap_gradients, finish_tap_gradients, arguments, over, taps, effort=2 * taps))

    def emit_input_delta(self, e: Emitter, delta: Deposit) -> None:
        square, effort = self._square, 2 * self.window.taps
        taps = self._pack(e, mirrored=True)
        mirrored = Square(square.size, square.stride, square.size - 1 - square.pad)
        if square.stride == 1:
            places = Interleaved(delta, delta.extent, 0, 0, 1, 1, strided=False)
            sliding = Sliding(e.delta, taps, mirrored, convolve_backward, places)
            e.run(Runs(slide_window, sliding, delta.extent, effort))
        else:
            arguments = Backward(e.delta, taps, mirrored, delta)
            effort //= square.stride**2
            e.run(Elementwise(gather_strided_delta, arguments, delta.extent, effort=effort))

    def _pack(self, e: Emitter, scale: Floats | None = None, mirrored: bool = False) -> Tensor:
        count, step = self.window.taps, padded(self.channels, e.granule)
        memory = e.floats("mirrored taps" if mirrored else "taps", count * step, persistent=True)
        taps = Tensor(1, 1, count, self.channels, memory, step)
        first, direction = (count - 1, -1) if mirrored else (0, 1)
        scaling = scale or Floats(), scale is not None
        packing = Packing(e.param("weights") + first, direction, *scaling, taps)
        e.prepare(Elementwise(pack_taps, packing, taps.extent, effort=4))
        return taps


@kernel
def pack_taps(a: Packing, tap: Pixel, c: Lanes) -> None:
    count = a.taps.w
    first = a.weights + (c.first * count + tap.at * a.tap_step)
    weights = gather(first, count, c, a.taps.c - c.first)
    a.taps[tap.at, c] = weights * a.scale[c] if a.scaled else weights


@kernel
def slide_window(a: Sliding, first: Pixel, count: int, c: Lanes) -> None:
    """Reads each input column once, and adds it to all the outputs whose windows hold it."""
    x, size, stride = a.x, a.window.size, a.window.stride
    open_windows = (size + stride - 1) // stride
    weights, totals = registers(c), registers(c)
    top = first.y * stride - a.window.pad
    for ty in unroll(size):
        for tx in unroll(size):
            weights[ty * size + tx] = a.taps[ty * size + tx, c] if 0 <= top + ty < x.h else 0.0
    for age in unroll(open_windows):
        totals[age] = 0.0
    for step in range(count + open_windows - 1):
        for offset in unroll(stride):
            column = (first.x + step) * stride - a.window.pad + offset
            if 0 <= column < x.w:
                for ty in unroll(size):
                    # A row of the padding has weights of zero, so any real row stands in for it.
                    y = minimum(maximum(top + ty, 0), x.h - 1)
                    value = (x.data + (first.image * x.h + y) * x.w * x.step)[column * x.step + c]
                    for age in unroll(open_windows):
                        if age * stride + offset < size:
                            totals[age] += value * weights[ty * size + age * stride + offset]
        if step >= open_windows - 1:
            a.finish(a.arguments, first.at + step - open_windows + 1, c, totals[open_windows - 1])
        younger = splat(0.0, c)
        for age in unroll(open_windows):
            totals[age], younger = younger, totals[age]


@kernel
def gather_strided_delta(a: Backward, pixel: Pixel, c: Lanes) -> None:
    """The window is the mirrored one, over a delta with `stride - 1` zeros between its values."""
    delta, size, stride = a.delta, a.window.size, a.window.stride
    top, left = pixel.y - a.window.pad, pixel.x - a.window.pad
    first_y, _ = divide(maximum(top, 0) + stride - 1, stride)
    first_x, _ = divide(maximum(left, 0) + stride - 1, stride)
    total = splat(0.0, c)
    for i in unroll((size + stride - 1) // stride):
        y = first_y + i
        if y * stride - top < size and y < delta.h:
            for j in unroll((size + stride - 1) // stride):
                x = first_x + j
                if x * stride - left < size and x < delta.w:
                    weight = a.taps[(y * stride - top) * size + x * stride - left, c]
                    total += delta[pixel_at(delta, pixel.image, y, x), c] * weight
    deposit(a.input_delta, pixel.at, c, total)


@kernel
def add_tap_gradients(a: Gradient, pixel: Pixel, c: Lanes, totals: Registers) -> None:
    x, size, delta = a.x, a.window.size, a.delta[pixel.at, c]
    top, left = pixel.y * a.window.stride - a.window.pad, pixel.x * a.window.stride - a.window.pad
    corner = pixel_at(x, pixel.image, top, left)
    if 0 <= top <= x.h - size and 0 <= left <= x.w - size:
        for ty in unroll(size):
            for tx in unroll(size):
                totals[ty * size + tx] += delta * x[corner + ty * x.w + tx, c]
    else:
        for ty in unroll(size):
            for tx in unroll(size):
                if 0 <= top + ty < x.h and 0 <= left + tx < x.w:
                    totals[ty * size + tx] += delta * x[corner + ty * x.w + tx, c]


@kernel
def finish_tap_gradients(a: Gradient, c: Lanes, totals: Registers) -> None:
    taps, channels = a.window.size * a.window.size, a.x.c - c.first
    for tap in range(taps):
        first = a.gradient + (c.first * taps + tap)
        scatter(first, taps, gather(first, taps, c, channels) + totals[tap], channels)

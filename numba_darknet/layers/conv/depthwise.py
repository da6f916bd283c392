"""Convolutions with one filter for each channel. They are windows, not matrix products.

A pass takes a run of pixels in a row, so that each value that it reads serves several windows.
"""

from dataclasses import dataclass

from numba_darknet.graph.emitter import Emitter
from numba_darknet.kernels.language import (
    REGISTER_COUNT,
    Floats,
    Lanes,
    Registers,
    device,
    divide,
    gather,
    registers,
    scatter,
    unroll,
)
from numba_darknet.kernels.passes import Body, Elementwise, Locality, Sums, kernel
from numba_darknet.kernels.records import Fixed, Record
from numba_darknet.kernels.tensor import Deposit, Extent, Pixel, Tensor, ceil_div, padded, pixel_at
from numba_darknet.layers.conv.products import (
    Convolution,
    Interleaved,
    Output,
    convolve,
    convolve_backward,
)

# Pixels in a run, and the time for each relative to the best. Most widths suit one of the two.
RUNS = (8, 1.0), (5, 1.08)


class Square(Record):
    """A window over values that lie `spacing` apart, with zeros between, for `run` outputs."""

    size: Fixed
    stride: Fixed
    pad: Fixed
    spacing: Fixed
    run: Fixed

    def runs_of(self, y: Extent) -> Extent:
        return Extent(y.n, y.h, ceil_div(y.w, self.run), y.c)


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
    over: Extent
    finish: Body
    arguments: Record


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
            and w.pad_x < w.size_x
            and w.dilation_x == 1
            and w.taps <= REGISTER_COUNT
        )

    def emit_output(self, e: Emitter, output: Output, scale: Floats | None) -> None:
        x, y, square = e.inputs[0], output.y, self._square(e.output.w)
        sliding = Sliding(x, self._pack(e, scale), square, y.extent, convolve, output)
        self._slide(e, sliding, Locality(y, x, self.window))

    def emit_weight_gradient(self, e: Emitter) -> None:
        x, delta, taps, square = e.inputs[0], e.delta, self.window.taps, self._square(e.delta.w)
        arguments = Gradient(x, delta, square, e.gradient("weights"))
        sums = add_tap_gradients, finish_tap_gradients, arguments, square.runs_of(delta), taps
        locality = Locality(None, x, self.window)
        e.run(Sums(*sums, effort=2 * taps * square.run, locality=locality, for_update=True))

    def emit_input_delta(self, e: Emitter, delta: Deposit) -> None:
        """The mirrored window, over a delta with `stride - 1` zeros between its values."""
        size, stride = self.window.size_x, self.window.stride_x
        run = _best_run(delta.w) if stride == 1 else padded(RUNS[0][0], stride)
        mirrored = Square(size, 1, size - 1 - self.window.pad_x, stride, run)
        places = Interleaved(delta, delta.extent, 0, 0, 1, 1, strided=False)
        taps = self._pack(e, mirrored=True)
        sliding = Sliding(e.delta, taps, mirrored, delta.extent, convolve_backward, places)
        self._slide(e, sliding, Locality(delta, e.delta))

    def _square(self, width: int) -> Square:
        w = self.window
        return Square(w.size_x, w.stride_x, w.pad_x, 1, _best_run(width))

    def _slide(self, e: Emitter, sliding: Sliding, locality: Locality) -> None:
        square = sliding.window
        effort = 2 * self.window.taps * square.run // square.spacing**2
        over = square.runs_of(sliding.over)
        e.run(Elementwise(slide_window, sliding, over, effort=effort, locality=locality))

    def _pack(self, e: Emitter, scale: Floats | None = None, mirrored: bool = False) -> Tensor:
        count, step = self.window.taps, padded(self.channels, e.granule)
        memory = e.floats("mirrored taps" if mirrored else "taps", count * step, persistent=True)
        taps = Tensor(1, 1, count, self.channels, memory, step)
        first, direction = (count - 1, -1) if mirrored else (0, 1)
        scaling = scale or Floats(), scale is not None
        packing = Packing(e.param("weights") + first, direction, *scaling, taps)
        e.prepare(Elementwise(pack_taps, packing, taps.extent, effort=4))
        return taps


def _best_run(width: int) -> int:
    return min(RUNS, key=lambda run: padded(width, run[0]) * run[1])[0]


@kernel
def pack_taps(a: Packing, tap: Pixel, c: Lanes) -> None:
    count = a.taps.w
    first = a.weights + (c.first * count + tap.at * a.tap_step)
    weights = gather(first, count, c, a.taps.c - c.first)
    a.taps[tap.at, c] = weights * a.scale[c] if a.scaled else weights


@device
def _source_of(w: Square, position: int) -> tuple[int, bool]:
    """The row or column at a position in the padded input, and whether it is one at all."""
    index, between = divide(position + w.pad * (w.spacing - 1), w.spacing)
    return index - w.pad, between == 0


@kernel
def slide_window(a: Sliding, run: Pixel, c: Lanes) -> None:
    x, w = a.x, a.window
    left = run.x * divide(w.run * w.stride, w.spacing)[0]
    weights, totals = registers(c), registers(c)
    for i in unroll(w.run):
        totals[i] = 0.0
    for ty in range(w.size):
        y, exists = _source_of(w, run.y * w.stride + ty)
        if exists and 0 <= y < x.h:
            for tx in unroll(w.size):
                weights[tx] = a.taps[ty * w.size + tx, c]
            start = x.data + (pixel_at(x, run.image, y, left) * x.step + c.first)
            for position in unroll((w.run - 1) * w.stride + w.size):
                column, exists = _source_of(w, position)
                if exists and (column >= 0 or left + column >= 0) and column < x.w - left:
                    value = start[column * x.step + (c - c.first)]
                    for tx in unroll(w.size):
                        i, between = divide(position - tx, w.stride)
                        if tx <= position and between == 0 and i < w.run:
                            totals[i] += value * weights[tx]
    first = run.x * w.run
    at = pixel_at(a.over, run.image, run.y, first)
    for i in unroll(w.run):
        if i < a.over.w - first:
            a.finish(a.arguments, at + i, c, totals[i])


@kernel
def add_tap_gradients(a: Gradient, run: Pixel, c: Lanes, totals: Registers, origin: int) -> None:
    x, w, deltas, first = a.x, a.window, registers(c), run.x * a.window.run
    at, left = pixel_at(a.delta, run.image, run.y, first), first * w.stride
    for i in unroll(w.run):
        deltas[i] = a.delta[at + i, c] if i < a.delta.w - first else 0.0
    for ty in unroll(w.size):
        y = run.y * w.stride + ty - w.pad
        if 0 <= y < x.h:
            start = x.data + (pixel_at(x, run.image, y, left) * x.step + c.first)
            for position in unroll((w.run - 1) * w.stride + w.size):
                column = position - w.pad
                if (column >= 0 or left + column >= 0) and column < x.w - left:
                    value = start[column * x.step + (c - c.first)]
                    for tx in unroll(w.size):
                        i, between = divide(position - tx, w.stride)
                        if tx <= position and between == 0 and i < w.run:
                            totals[ty * w.size + tx] += value * deltas[i]


@kernel
def finish_tap_gradients(a: Gradient, c: Lanes, totals: Registers) -> None:
    taps, channels = a.window.size * a.window.size, a.x.c - c.first
    for tap in range(taps):
        first = a.gradient + (c.first * taps + tap)
        scatter(first, taps, gather(first, taps, c, channels) + totals[tap], channels)

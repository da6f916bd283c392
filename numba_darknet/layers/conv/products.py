"""A convolution's three products: its output, its input's delta and its weights' gradient."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from numba_darknet.graph.emitter import Emitter
from numba_darknet.kernels.activation_registry import activate
from numba_darknet.kernels.activations import Activation
from numba_darknet.kernels.language import Floats, Lanes, Vec
from numba_darknet.kernels.passes import (
    FilterGradient,
    Filters,
    Locality,
    Product,
    Source,
    Window,
    kernel,
)
from numba_darknet.kernels.records import Record
from numba_darknet.kernels.tensor import (
    Deposit,
    Extent,
    Tensor,
    ceil_div,
    deposit,
    locate,
    pixel_at,
)


class Output(Record):
    """What becomes of a sum: bias, activation and, for a fused shortcut, one more term."""

    y: Tensor
    bias: Floats
    activation: Activation
    residual: Tensor
    has_residual: bool


class Interleaved(Record):
    """The pixels of `over` are every `stride`-th of `delta`, from `first` on."""

    delta: Deposit
    over: Extent
    first_y: int
    first_x: int
    stride_y: int
    stride_x: int
    strided: bool


class Phase(NamedTuple):
    """Along one axis, the taps that reach every `stride`-th input position, as a window."""

    first: int
    positions: int
    taps: int
    last_tap: int
    tap_step: int
    pad: int
    dilation: int


@dataclass(frozen=True)
class Convolution:
    """Any size, stride, dilation and number of groups."""

    window: Window
    channels: int
    filters: int
    groups: int

    def emit_output(self, e: Emitter, output: Output, scale: Floats | None) -> None:
        filters = self._filters(e.param("weights"))
        if scale is not None:
            filters = replace(filters, scale=scale, scaled=True)
        y, operands = output.y, (e.source, self.window, filters)
        locality = Locality(y, e.source, self.window)
        e.run(Product(convolve, output, y.extent, *operands, e.training, locality))

    def emit_weight_gradient(self, e: Emitter) -> None:
        e.run(FilterGradient(e.source, self.window, e.delta, self._filters(e.gradient("weights"))))

    def emit_input_delta(self, e: Emitter, delta: Deposit) -> None:
        """One product for each phase of the stride, so that no tap is multiplied in vain."""
        w, forward = self.window, self._filters(e.param("weights"))
        for y in _phases(delta.h, w.size_y, w.stride_y, w.pad_y, w.dilation_y):
            for x in _phases(delta.w, w.size_x, w.stride_x, w.pad_x, w.dilation_x):
                transposed = Filters(
                    forward.data + (y.last_tap * w.size_x + x.last_tap),
                    columns=forward.depth,
                    depth=forward.columns,
                    group_columns=forward.group_depth,
                    group_depth=forward.group_columns,
                    group_step=forward.group_step,
                    column_step=forward.depth_step,
                    depth_step=forward.column_step,
                    tap_y_step=-y.tap_step * w.size_x,
                    tap_x_step=-x.tap_step,
                )
                window = Window(y.taps, x.taps, 1, 1, y.pad, x.pad, y.dilation, x.dilation)
                over = Extent(delta.n, y.positions, x.positions, delta.c)
                strides = w.stride_y, w.stride_x
                places = Interleaved(delta, over, y.first, x.first, *strides, strides != (1, 1))
                operands = Source.of(e.delta), window, transposed
                locality = None if places.strided else Locality(delta, e.delta, window)
                e.run(Product(convolve_backward, places, over, *operands, True, locality))

    def _filters(self, data: Floats) -> Filters:
        taps, depth = self.window.taps, self.channels // self.groups
        columns = self.filters // self.groups
        return Filters(
            data,
            columns=self.filters,
            depth=self.channels,
            group_columns=columns,
            group_depth=depth,
            group_step=columns * depth * taps,
            column_step=depth * taps,
            depth_step=taps,
            tap_y_step=self.window.size_x,
            tap_x_step=1,
        )


def _phases(length: int, size: int, stride: int, pad: int, dilation: int) -> list[Phase]:
    common, phases = math.gcd(stride, dilation), []
    for first in range(min(stride, length)):
        taps = [tap for tap in range(size) if (first + pad - tap * dilation) % stride == 0]
        last = max(taps, default=0)
        offset = (first + pad - last * dilation) // stride
        positions = ceil_div(length - first, stride)
        phases.append(
            Phase(first, positions, len(taps), last, stride // common, -offset, dilation // common)
        )
    return phases


@kernel
def convolve(a: Output, pixel: int, c: Lanes, total: Vec) -> None:
    y = activate(a.activation, total + a.bias[c])
    if a.has_residual:
        y += a.residual[pixel, c]
    a.y[pixel, c] = y


@kernel
def convolve_backward(a: Interleaved, pixel: int, c: Lanes, total: Vec) -> None:
    if a.strided:
        place = locate(a.over, pixel)
        y, x = a.first_y + place.y * a.stride_y, a.first_x + place.x * a.stride_x
        pixel = pixel_at(a.delta, place.image, y, x)
    deposit(a.delta, pixel, c, total)

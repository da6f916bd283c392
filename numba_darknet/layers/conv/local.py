"""[local]: a convolution with weights and biases of its own at each position of the output."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from numba_darknet.graph.emitter import Emitter
from numba_darknet.graph.layer import Param, Shape
from numba_darknet.graph.options import Positive, Span
from numba_darknet.graph.rewired import Rewired
from numba_darknet.kernels.copies import as_deposit
from numba_darknet.kernels.language import Floats
from numba_darknet.kernels.tensor import ABSENT, Extent, Tensor, padded
from numba_darknet.layers.common.activated import Activated, ActivationName
from numba_darknet.layers.common.rearranging import (
    NOTHING,
    Origins,
    flat_like,
    in_order,
    rearrange,
    rearrange_back,
    reshape,
)
from numba_darknet.layers.conv.products import Convolution, Output
from numba_darknet.layers.conv.weighted import POINT, emit_bias_gradient, spread_for
from numba_darknet.layers.registry import register_layer


@register_layer("local")
class Local(Activated):
    """Each position's window is copied into a vector, and then is a [connected] of its own."""

    filters: Positive = 1
    size: Span = 1
    stride: Span = 1
    pad: bool = False
    activation: ActivationName = "logistic"

    @property
    def uses_table(self) -> bool:
        return True

    def repeats(self, *inputs: Shape) -> int:
        return self.shape(*inputs).size // self.filters

    def shape(self, *inputs: Shape) -> Shape:
        x, used = inputs[0], 1 if self.pad else self.size
        if self.pad and self.size != 3:
            cause = f"has pad=1, which Darknet defines only for size=3, not {self.size}."
            raise self.error("pad", cause, "Use size=3, or pad=0.")
        return Shape(self.filters, (x.h - used) // self.stride + 1, (x.w - used) // self.stride + 1)

    def params(self, *inputs: Shape) -> list[Param]:
        x, y = inputs[0], self.shape(*inputs)
        shape = y.h * y.w, self.filters, x.c, self.size, self.size
        spread = spread_for(x.c * self.size**2)
        return [Param("biases", y), Param("weights", shape, spread=spread, decays=True)]

    def emit_forward(self, e: Emitter) -> None:
        x, (y, activation), biases = e.inputs[0], self.destination(e), self._emit_biases(e)
        patches = self._patches(e, "patches")
        e.run(rearrange(e, x, as_deposit(patches), self._origins(x)))
        for position, product, inner in self._positions(e):
            bias = _at(biases, position).data
            output = Output(_at(y, position), bias, activation, ABSENT, False)
            product.emit_output(inner, output, None)
        self.emit_activation(e)

    def emit_backward(self, e: Emitter) -> None:
        self.emit_activation_backward(e)
        flat = e.tensor("flat delta", flat_like(e.delta))
        e.run(reshape(e, e.delta, as_deposit(flat)))
        emit_bias_gradient(e, flat)
        delta, shares = e.input_delta(), self._patches(e, "patches' delta")
        for position, product, inner in self._positions(e):
            inner = replace(inner, y_delta=_at(e.delta, position))
            product.emit_weight_gradient(inner)
            if delta is not None:
                product.emit_input_delta(inner, as_deposit(_at(shares, position)))
        if delta is not None:
            e.run(rearrange_back(e, shares, delta, self._origins(delta)))

    def _patches(self, e: Emitter, name: str) -> Tensor:
        return e.tensor(name, e.output.with_channels(e.inputs[0].c * self.size**2))

    def _origins(self, x: Extent) -> Origins:
        margin = (self.pad * 1,) * 2
        numbers = in_order(x).reshape(x.c, x.h, x.w)
        numbers = np.pad(numbers, ((0, 0), margin, margin), constant_values=NOTHING)
        windows = sliding_window_view(numbers, (1, self.size, self.size))[:, :, :, 0]
        return windows[:, :: self.stride, :: self.stride].transpose(0, 3, 4, 1, 2)

    def _emit_biases(self, e: Emitter) -> Tensor:
        """With the channels last, where the file has them first."""
        y = e.output
        step, size = padded(y.c, e.granule), y.c * y.h * y.w
        biases = Tensor(1, y.h, y.w, y.c, e.floats("biases", y.h * y.w * step, True), step)
        stored = Tensor(1, 1, 1, size, e.param("biases"), size)
        e.prepare(rearrange(e, stored, as_deposit(biases), in_order(y)))
        return biases

    def _positions(self, e: Emitter) -> Iterator[tuple[int, Convolution, "Position"]]:
        patches = self._patches(e, "patches")
        product = Convolution(POINT, patches.c, self.filters, groups=1)
        for position in range(patches.h * patches.w):
            first = position * self.filters * patches.c
            yield position, product, Position(e, x=_at(patches, position), first=first)


@dataclass(frozen=True)
class Position(Rewired):
    """Sees the weights from `first` on."""

    first: int = 0

    def param(self, name: str) -> Floats:
        return self.outer.param(name) + self.first

    def gradient(self, name: str) -> Floats:
        return self.outer.gradient(name) + self.first


def _at(x: Tensor, position: int) -> Tensor:
    """One pixel of each image."""
    return Tensor(x.n, 1, 1, x.c, x.data + position * x.step, x.h * x.w * x.step)

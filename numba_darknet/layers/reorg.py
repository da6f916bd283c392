"""[reorg] and [reorg3d]: trade height and width for channels, or with `reverse` the other way."""

import numpy as np

from numba_darknet.graph.emitter import Emitter
from numba_darknet.graph.layer import Layer, Shape
from numba_darknet.graph.options import Count, Positive
from numba_darknet.kernels.copies import as_deposit
from numba_darknet.kernels.tensor import Extent
from numba_darknet.layers.common.rearranging import (
    NOTHING,
    Origins,
    in_order,
    rearrange,
    rearrange_back,
)
from numba_darknet.layers.registry import register_layer


@register_layer("reorg3d")
class Reorg3d(Layer):
    stride: Positive = 1
    reverse: bool = False

    @property
    def uses_table(self) -> bool:
        return True

    def shape(self, *inputs: Shape) -> Shape:
        (c, h, w), s = inputs[0], self.stride
        if c % (divisor := self.channel_divisor()):
            cause = f"with stride={s} needs a multiple of {divisor} input channels, but gets {c}."
            raise self.error("stride", cause, "Change the filters of the layer before.")
        if self.reverse:
            return Shape(c // s**2, h * s, w * s)
        if h % s or w % s:
            raise self.size_error("stride", f"cannot cut {inputs[0]} into blocks of {s} x {s}.")
        return Shape(c * s**2, h // s, w // s)

    def channel_divisor(self) -> int:
        return self.stride**4 if self.reverse else 1

    def origins(self, x: Extent) -> Origins:
        s = self.stride
        if self.reverse:  # a scramble, as in Darknet
            return in_order(x).reshape(s, s, -1, x.h * s, x.w * s).transpose(2, 3, 0, 4, 1)
        return in_order(x).reshape(x.c, x.h // s, s, x.w // s, s).transpose(2, 4, 0, 1, 3)

    def emit_forward(self, e: Emitter) -> None:
        x = e.inputs[0]
        e.run(rearrange(e, x, as_deposit(e.output), self.origins(x)))

    def emit_backward(self, e: Emitter) -> None:
        if (delta := e.input_delta()) is not None:
            e.run(rearrange_back(e, e.delta, delta, self.origins(delta)))


@register_layer("reorg")
class Reorg(Reorg3d):
    """pjreddie's `flatten` puts the channels last, and his `extra` appends zeros to the vector."""

    flatten: bool = False
    extra: Count = 0

    def shape(self, *inputs: Shape) -> Shape:
        if self.extra and self.flatten:
            raise self.error("extra", "cannot have both extra and flatten.", "Remove one.")
        return Shape(inputs[0].size + self.extra, 1, 1) if self.extra else super().shape(*inputs)

    def channel_divisor(self) -> int:
        return self.stride**2

    def origins(self, x: Extent) -> Origins:
        s, numbers = self.stride, in_order(x)
        if self.extra:
            return np.pad(numbers, (0, self.extra), constant_values=NOTHING)
        if self.flatten:
            return numbers.reshape((-1, x.c) if self.reverse else (x.c, -1)).T
        if self.reverse:
            return numbers.reshape(s, s, -1, x.h, x.w).transpose(2, 3, 0, 4, 1)
        # Not space to depth, but a scramble that YOLOv2's weights rely on.
        return numbers.reshape(-1, x.h, s, x.w, s).transpose(2, 4, 0, 1, 3)

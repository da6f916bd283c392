"""[deconvolutional]: the transpose of a convolution, then as [convolutional]."""

import math

from numba_darknet.graph.emitter import Emitter
from numba_darknet.graph.layer import Param, Shape
from numba_darknet.graph.options import Padding, Positive, Span
from numba_darknet.graph.rewired import Rewired
from numba_darknet.kernels.copies import as_deposit, copy
from numba_darknet.kernels.language import Floats
from numba_darknet.kernels.passes import Window
from numba_darknet.kernels.tensor import Deposit
from numba_darknet.layers.common.scaling import scale_and_shift
from numba_darknet.layers.conv.products import Convolution, Output
from numba_darknet.layers.conv.weighted import Weighted, plain_output
from numba_darknet.layers.registry import register_layer

# Of fresh weights, for each output pixel that an input pixel has.
DEVIATION = 0.02


@register_layer("deconvolutional")
class Deconvolutional(Weighted):
    filters: Positive = 1
    size: Span = 1
    stride: Span = 1
    pad: bool = False
    padding: Padding = 0

    @property
    def window(self) -> Window:
        pad = self.size // 2 if self.pad else self.padding
        return Window(self.size, self.size, self.stride, self.stride, pad, pad)

    def shape(self, *inputs: Shape) -> Shape:
        x, rest = inputs[0], self.size - 2 * self.window.pad_x
        return Shape(self.filters, (x.h - 1) * self.stride + rest, (x.w - 1) * self.stride + rest)

    def params(self, *inputs: Shape) -> list[Param]:
        x, y = inputs[0], self.shape(*inputs)
        spread = math.sqrt(3) * DEVIATION * y.h * y.w / (x.h * x.w)
        return [
            Param("biases", (self.filters,)),
            *self.norm_params(self.filters),
            Param("weights", (x.c, self.filters, self.size, self.size), spread=spread, decays=True),
        ]

    def repeats(self, *inputs: Shape) -> int:
        y = self.shape(*inputs)
        return min(self.stride, y.h) * min(self.stride, y.w)

    def convolution(self, e: Emitter) -> Convolution:
        return Transposed(self.window, channels=self.filters, filters=e.source.c, groups=1)


class Transposed(Convolution):
    """The convolution from the output to the input, with its two passes swapped."""

    def emit_output(self, e: Emitter, output: Output, scale: Floats | None) -> None:
        y = output.y
        super().emit_input_delta(Rewired(e, y_delta=e.inputs[0]), as_deposit(y))
        scale = scale or e.constant([1.0] * y.c)
        e.run(scale_and_shift(y, y, scale, output.bias, output.activation))

    def emit_weight_gradient(self, e: Emitter) -> None:
        super().emit_weight_gradient(Rewired(e, x=e.delta, y_delta=e.inputs[0]))

    def emit_input_delta(self, e: Emitter, delta: Deposit) -> None:
        share = e.tensor("share of the input's delta", delta)
        super().emit_output(Rewired(e, x=e.delta), plain_output(e, share), None)
        e.run(copy(share, delta))

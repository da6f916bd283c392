"""[convolutional]: cross-correlation, then a bias or batch norm, then the activation."""

import math
from dataclasses import dataclass

from numba_darknet.graph.emitter import Emitter
from numba_darknet.graph.layer import Param, Shape
from numba_darknet.graph.options import Count, Positive
from numba_darknet.kernels.activations import LINEAR
from numba_darknet.kernels.language import Floats, Lanes, Registers
from numba_darknet.kernels.passes import Sums, Window, kernel
from numba_darknet.kernels.records import Record
from numba_darknet.kernels.tensor import ABSENT, Pixel, Tensor
from numba_darknet.layers.parts import batch_norm
from numba_darknet.layers.parts.activated import Activated, ActivationName
from numba_darknet.layers.parts.convolving import Convolution, Output
from numba_darknet.layers.parts.depthwise import Depthwise


@dataclass(frozen=True, kw_only=True)
class Convolutional(Activated):
    filters: Positive = 1
    size: Positive = 1
    stride: Positive = 1
    stride_x: Positive | None = None
    stride_y: Positive | None = None
    pad: bool = False
    padding: Count = 0
    groups: Positive = 1
    dilation: Positive = 1
    batch_normalize: bool = False
    flipped: bool = False
    activation: ActivationName = "logistic"

    ADDS_RESIDUAL = True
    UNSUPPORTED = frozenset(
        {"binary", "xnor", "bin_output", "antialiasing", "share_index", "coordconv"}
        | {"sway", "rotate", "stretch", "stretch_sway", "cbn", "dot"}
    )
    UNSUPPORTED_IN_TRAINING = Activated.UNSUPPORTED_IN_TRAINING | {
        "assisted_excitation",
        "grad_centr",
        "reverse",
    }

    @property
    def window(self) -> Window:
        # `pad` is a switch, not an amount.
        pad = self.size // 2 if self.pad else self.padding
        dilation = self.dilation if self.size > 1 else 1
        if dilation > 1 and 2 * pad != self.size - 1:
            cause = (
                f"has dilation={dilation}, which Darknet defines only for padding of half the size."
            )
            raise self.error("dilation", cause, "Use an odd size and pad=1.")
        strides = self.stride_y or self.stride, self.stride_x or self.stride
        pad *= dilation
        return Window(self.size, self.size, *strides, pad, pad, dilation, dilation)

    def shape(self, *inputs: Shape) -> Shape:
        x, window = inputs[0], self.window
        if x.c % self.groups or self.filters % self.groups:
            raise self.error(
                "groups",
                f"cannot split {x.c} input channels and {self.filters} filters "
                f"into {self.groups} groups.",
                "Make groups a divisor of both.",
            )
        slack = 2 * window.pad_x - (self.size - 1) * window.dilation_x - 1
        h, w = (x.h + slack) // window.stride_y + 1, (x.w + slack) // window.stride_x + 1
        return Shape(self.filters, h, w)

    def params(self, *inputs: Shape) -> list[Param]:
        shape = self.filters, inputs[0].c // self.groups, self.size, self.size
        norm = batch_norm.batch_norm_params(self.filters, loaded=not self.dontloadscales)
        spread = math.sqrt(2 / math.prod(shape[1:]))
        return [
            Param("biases", (self.filters,)),
            *(norm if self.batch_normalize else []),
            Param("weights", shape, spread=spread, decays=True, flipped=self.flipped),
        ]

    def emit_forward(self, e: Emitter) -> None:
        convolution = self._convolution(e)
        if self.batch_normalize and e.training and not e.frozen:
            z, no_bias = e.tensor("sums", e.output), e.constant([0.0] * self.filters)
            convolution.emit_output(e, Output(z, no_bias, LINEAR, ABSENT, False), None)
            batch_norm.emit_batch_norm(e, z, self.function)
            return
        scale, bias = None, e.param("biases")
        if self.batch_normalize:
            scale, bias = batch_norm.emit_folding(e, self.filters)
        y, activation = self.destination(e)
        output = Output(y, bias, activation, e.residual or ABSENT, e.residual is not None)
        convolution.emit_output(e, output, scale)
        self.emit_activation(e)

    def emit_backward(self, e: Emitter) -> None:
        if self.batch_normalize:
            batch_norm.emit_batch_norm_backward(e, e.tensor("sums", e.output), self.function)
        else:
            self.emit_activation_backward(e)
            arguments = BiasGradient(e.delta, e.gradient("biases"))
            e.run(Sums(add_deltas, finish_bias_gradient, arguments, e.delta.extent, count=1))
        convolution = self._convolution(e)
        convolution.emit_weight_gradient(e)
        if (delta := e.input_delta()) is not None:
            convolution.emit_input_delta(e, delta)

    def _convolution(self, e: Emitter) -> Convolution:
        sizes = self.window, e.source.c, self.filters, self.groups
        general = Convolution(*sizes)
        return Depthwise(*sizes) if Depthwise.suits(general) else general


class BiasGradient(Record):
    delta: Tensor
    gradient: Floats


@kernel
def add_deltas(a: BiasGradient, pixel: Pixel, c: Lanes, totals: Registers) -> None:
    totals[0] += a.delta[pixel.at, c]


@kernel
def finish_bias_gradient(a: BiasGradient, c: Lanes, totals: Registers) -> None:
    a.gradient[c] += totals[0]

"""[convolutional]: cross-correlation, then a bias or batch norm, then the activation."""

import math

from numba_darknet.graph.emitter import Emitter
from numba_darknet.graph.layer import Param, Shape
from numba_darknet.graph.options import Padding, Positive, Span
from numba_darknet.kernels.passes import Window
from numba_darknet.layers.conv.antialiasing import Antialiasing, Blur
from numba_darknet.layers.conv.binarised import Binarised
from numba_darknet.layers.conv.products import Convolution
from numba_darknet.layers.conv.weighted import Weighted, best_convolution, spread_for
from numba_darknet.layers.registry import register_layer

# Darknet counts an xnor convolution's operations 32 to a word.
XNOR_BITS = 32


@register_layer("convolutional")
class Convolutional(Weighted):
    filters: Positive = 1
    size: Span = 1
    stride: Span = 1
    stride_x: Span | None = None
    stride_y: Span | None = None
    pad: bool = False
    padding: Padding = 0
    groups: Positive = 1
    dilation: Span = 1
    flipped: bool = False
    binary: bool = False
    xnor: bool = False
    antialiasing: Antialiasing = 0
    share_index: int | None = None

    # Aids to speed, and the angle of the rotations that are refused below.
    HARMLESS = Weighted.HARMLESS | {"bin_output", "stream", "wait_stream", "angle", "dot"}
    UNSUPPORTED = frozenset({"coordconv", "sway", "rotate", "stretch", "stretch_sway", "cbn"})
    UNSUPPORTED_IN_TRAINING = frozenset({"assisted_excitation", "grad_centr", "reverse"})

    def __post_init__(self) -> None:
        if "dot" in self.section.entries:
            self.place("dot").warn("dot is deprecated and has no effect.")
        if self.xnor:  # as in Darknet, whose weights files are sized accordingly
            object.__setattr__(self, "groups", 1)

    @property
    def adds_residual(self) -> bool:
        return not self.antialiasing

    @property
    def strides(self) -> tuple[int, int]:
        return self.stride_y or self.stride, self.stride_x or self.stride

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
        strides = (1, 1) if self.antialiasing else self.strides
        pad *= dilation
        return Window(self.size, self.size, *strides, pad, pad, dilation, dilation)

    def blur(self, h: int, w: int) -> Blur:
        """For an input of that height and width."""
        window = self.window
        slack = 2 * window.pad_x - (self.size - 1) * window.dilation_x - 1
        h, w = (h + slack) // window.stride_y + 1, (w + slack) // window.stride_x + 1
        return Blur(self.antialiasing, Shape(self.filters, h, w), *self.strides)

    def shape(self, *inputs: Shape) -> Shape:
        x = inputs[0]
        if x.c % self.groups or self.filters % self.groups:
            raise self.error(
                "groups",
                f"cannot split {x.c} input channels and {self.filters} filters "
                f"into {self.groups} groups.",
                "Make groups a divisor of both.",
            )
        return self.blur(x.h, x.w).shape

    def params(self, *inputs: Shape) -> list[Param]:
        shape = self.filters, inputs[0].c // self.groups, self.size, self.size
        spread, limit = spread_for(math.prod(shape[1:])), self.clip or math.inf
        return [
            Param("biases", (self.filters,)),
            *self.norm_params(self.filters),
            Param("weights", shape, spread=spread, decays=True, flipped=self.flipped, limit=limit),
        ]

    def repeats(self, *inputs: Shape) -> int:
        return min(self.window.stride_y, inputs[0].h) * min(self.window.stride_x, inputs[0].w)

    def lender(self) -> int | None:
        if self.share_index is None:
            return None
        return self.earlier("share_index", (self.share_index,))[0]

    def flops(self, *inputs: Shape) -> float:
        c, h, w = inputs[0]
        count = 2 * self.blur(h, w).sharp.size * (c // self.groups) * self.size**2
        return count / XNOR_BITS if self.xnor else count

    def convolution(self, e: Emitter) -> Convolution:
        sizes = self.window, e.source.c, self.filters, self.groups
        if self.binary or self.xnor:
            return Binarised(*sizes, xnor=self.xnor)
        return best_convolution(*sizes)

    def emit_forward(self, e: Emitter) -> None:
        self.blur(e.source.h, e.source.w).emit_forward(e, self.emit_output)

    def emit_backward(self, e: Emitter) -> None:
        self.blur(e.source.h, e.source.w).emit_backward(e, super().emit_backward)

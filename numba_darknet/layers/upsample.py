"""[upsample]: each value fills a block. A negative stride adds blocks up instead."""

from numba_darknet.graph.emitter import Emitter
from numba_darknet.graph.layer import Layer, Shape
from numba_darknet.kernels.copies import as_deposit
from numba_darknet.layers.common import blocks
from numba_darknet.layers.registry import register_layer


@register_layer("upsample")
class Upsample(Layer):
    stride: int = 2
    scale: float = 1.0

    def shape(self, *inputs: Shape) -> Shape:
        x = inputs[0]
        if self.stride == 0:
            raise self.error("stride", "cannot have stride=0.", "Use 2 to double the size.")
        if self.stride < 0:
            return Shape(x.c, x.h // -self.stride, x.w // -self.stride)
        return Shape(x.c, x.h * self.stride, x.w * self.stride)

    def emit_forward(self, e: Emitter) -> None:
        work, side = blocks.spread if self.stride > 0 else blocks.add_up, abs(self.stride)
        e.run(work(e.inputs[0], as_deposit(e.output), side, side, self.scale))

    def emit_backward(self, e: Emitter) -> None:
        if (delta := e.input_delta()) is not None:
            work, side = blocks.add_up if self.stride > 0 else blocks.spread, abs(self.stride)
            e.run(work(e.delta, delta, side, side, self.scale))

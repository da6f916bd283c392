"""[avgpool]: the mean of each channel."""

from numba_darknet.graph.emitter import Emitter
from numba_darknet.graph.layer import Layer, Shape
from numba_darknet.kernels.copies import as_deposit
from numba_darknet.layers.common import blocks
from numba_darknet.layers.registry import register_layer


@register_layer("avgpool")
class Avgpool(Layer):
    def shape(self, *inputs: Shape) -> Shape:
        return Shape(inputs[0].c, 1, 1)

    def emit_forward(self, e: Emitter) -> None:
        x = e.inputs[0]
        e.run(blocks.add_up(x, as_deposit(e.output), x.h, x.w, 1 / (x.h * x.w)))

    def emit_backward(self, e: Emitter) -> None:
        if (x := e.input_delta()) is not None:
            e.run(blocks.spread(e.delta, x, x.h, x.w, 1 / (x.h * x.w)))

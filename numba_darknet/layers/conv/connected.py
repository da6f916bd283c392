"""[connected]: a matrix times the flat input, then a bias or batch norm, then the activation."""

from numba_darknet.graph.emitter import Emitter
from numba_darknet.graph.layer import Param, Shape
from numba_darknet.graph.options import Positive
from numba_darknet.kernels.activations import ACTIVATIONS
from numba_darknet.layers.common.activated import activating
from numba_darknet.layers.common.rearranging import emit_flattening, emit_flattening_backward
from numba_darknet.layers.conv.products import Convolution
from numba_darknet.layers.conv.weighted import POINT, Weighted, spread_for
from numba_darknet.layers.registry import register_layer


@register_layer("connected")
class Connected(Weighted):
    output: Positive = 1

    FLAT = True

    def shape(self, *inputs: Shape) -> Shape:
        return Shape(self.output, 1, 1)

    def params(self, *inputs: Shape) -> list[Param]:
        shape = self.output, inputs[0].size
        return [
            Param("biases", (self.output,)),
            Param("weights", shape, spread=spread_for(shape[1]), decays=True, once_flipped=True),
            *self.norm_params(self.output),  # after the weights, unlike a convolution's
        ]

    def convolution(self, e: Emitter) -> Convolution:
        return Convolution(POINT, e.source.c, self.output, groups=1)

    def emit_forward(self, e: Emitter) -> None:
        self.emit_output(emit_flattening(e))

    def emit_backward(self, e: Emitter) -> None:
        emit_flattening_backward(e, super().emit_backward)

    def emit_sums_delta(self, e: Emitter) -> None:
        # Darknet clamps the incoming delta to [-1, 1], and its recurrent nets rely on that.
        e.run(activating(e.delta, e.delta, ACTIVATIONS["hardtan"]))
        super().emit_sums_delta(e)

"""[batchnorm]: batch normalisation on its own."""

from numba_darknet.graph.emitter import Emitter
from numba_darknet.graph.layer import Layer, Param, Shape
from numba_darknet.kernels.activations import LINEAR
from numba_darknet.kernels.copies import copy
from numba_darknet.layers.common import batch_norm
from numba_darknet.layers.common.scaling import scale_and_shift
from numba_darknet.layers.registry import register_layer


@register_layer("batchnorm")
class Batchnorm(Layer):
    def params(self, *inputs: Shape) -> list[Param]:
        channels = inputs[0].c
        return [Param("biases", (channels,)), *batch_norm.batch_norm_params(channels, loaded=True)]

    def emit_forward(self, e: Emitter) -> None:
        x = e.inputs[0]
        if e.training and not e.frozen:
            batch_norm.emit_batch_norm(e, x, LINEAR)
        else:
            e.run(scale_and_shift(x, e.output, *batch_norm.emit_folding(e, x.c), LINEAR))

    def emit_backward(self, e: Emitter) -> None:
        batch_norm.emit_batch_norm_backward(e, e.inputs[0], LINEAR)
        if (delta := e.input_delta()) is not None:
            e.run(copy(e.delta, delta))

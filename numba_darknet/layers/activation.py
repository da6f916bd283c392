"""[activation]: an activation on its own."""

from numba_darknet.graph.emitter import Emitter
from numba_darknet.kernels.copies import copy
from numba_darknet.layers.common.activated import Activated, activating
from numba_darknet.layers.registry import register_layer


@register_layer("activation")
class ActivationLayer(Activated):
    def emit_forward(self, e: Emitter) -> None:
        e.run(activating(e.inputs[0], *self.destination(e)))
        self.emit_activation(e)

    def emit_backward(self, e: Emitter) -> None:
        if (delta := e.input_delta()) is not None:
            self.emit_activation_backward(e)
            e.run(copy(e.delta, delta))

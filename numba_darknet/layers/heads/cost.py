"""[cost]: compares its input with the truth. At inference it does nothing."""

from typing import Annotated

from numba_darknet.graph.emitter import Emitter
from numba_darknet.graph.layer import Layer, Shape
from numba_darknet.graph.options import Choice
from numba_darknet.kernels.copies import as_deposit
from numba_darknet.kernels.language import Vec, device, where
from numba_darknet.kernels.maths import absolute, clamp
from numba_darknet.layers.common.rearranging import reshape
from numba_darknet.layers.heads.elementwise_losses import IGNORED, emit_comparison
from numba_darknet.layers.registry import register_layer


# As in Darknet, each delta is half the derivative of its cost.
@device
def squared(y: Vec, truth: Vec) -> tuple[Vec, Vec]:
    error = truth - y
    return error * error, error


@device
def masked(y: Vec, truth: Vec) -> tuple[Vec, Vec]:
    return squared(y, where(truth == IGNORED, y, truth))


@device
def smooth(y: Vec, truth: Vec) -> tuple[Vec, Vec]:
    error = truth - y
    size = absolute(error)
    return where(size < 1, error * error, 2 * size - 1), clamp(error, -1.0, 1.0)


RULES = {"sse": squared, "masked": masked, "smooth": smooth}


@register_layer("cost")
class CostLayer(Layer):
    type: Annotated[str, Choice(RULES)] = "sse"
    scale: float = 1.0

    FLAT = True
    HAS_LOSS = True
    UNSUPPORTED_IN_TRAINING = frozenset({"ratio", "noobj", "thresh"})

    def shape(self, *inputs: Shape) -> Shape:
        return Shape(inputs[0].size, 1, 1)

    def emit_forward(self, e: Emitter) -> None:
        e.run(reshape(e, e.inputs[0], as_deposit(e.output)))

    def emit_backward(self, e: Emitter) -> None:
        if (delta := e.input_delta()) is not None:
            e.run(reshape(e, e.delta, delta))

    def emit_loss(self, e: Emitter) -> None:
        emit_comparison(e, RULES[self.type], self.scale)

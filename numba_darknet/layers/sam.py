"""[sam]: an earlier layer times the previous one, value by value."""

from numba_darknet.graph.emitter import Emitter
from numba_darknet.graph.layer import Shape
from numba_darknet.kernels.copies import as_deposit
from numba_darknet.layers.common.activated import Activated
from numba_darknet.layers.common.scaling import multiply
from numba_darknet.layers.registry import register_layer


@register_layer("sam")
class Sam(Activated):
    from_: int

    def sources(self) -> tuple[int, ...]:
        return self.index - 1, *self.earlier("from", (self.from_,))

    def shape(self, *inputs: Shape) -> Shape:
        gate, x = inputs
        if gate != x:
            cause = f"cannot multiply layer {self.sources()[1]} ({x}) by the one before ({gate})."
            if gate.c == x.c:
                raise self.size_error("from", cause)
            raise self.error("from", cause, "Check from, and the filters of the layer before.")
        return x

    def emit_forward(self, e: Emitter) -> None:
        gate, x = e.inputs
        e.run(multiply(x, gate, as_deposit(self.destination(e)[0])))
        self.emit_activation_apart(e)

    def emit_backward(self, e: Emitter) -> None:
        self.emit_activation_backward(e)
        for index, other in enumerate(reversed(e.inputs)):
            if (delta := e.input_delta(index)) is not None:
                e.run(multiply(e.delta, other, delta))

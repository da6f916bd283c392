"""[softmax]: probabilities over runs of the flat input, with a cross-entropy loss."""

from typing import Annotated

from numba_darknet.formats.tree import Tree, read_tree
from numba_darknet.graph.emitter import Emitter
from numba_darknet.graph.layer import Layer, Shape
from numba_darknet.graph.options import Positive, Range
from numba_darknet.kernels.copies import as_deposit
from numba_darknet.kernels.language import Vec, device, where
from numba_darknet.kernels.maths import log
from numba_darknet.layers.common.rearranging import emit_flattening, reshape
from numba_darknet.layers.heads.elementwise_losses import IGNORED, emit_comparison
from numba_darknet.layers.heads.softmax_kernels import emit_softmax
from numba_darknet.layers.registry import register_layer


@register_layer("softmax")
class Softmax(Layer):
    """With `tree` the runs are its siblings; with `spatial`, the channels of each pixel."""

    groups: Positive = 1
    temperature: Annotated[float, Range(1e-30)] = 1.0
    tree: str = ""
    spatial: bool = False
    noloss: bool = False

    FLAT = True
    HAS_LOSS = True

    def shape(self, *inputs: Shape) -> Shape:
        size = inputs[0].size
        if size % self.groups:
            cause = f"cannot split {size} inputs into {self.groups} groups."
            raise self.error("groups", cause, "Make groups a divisor of the inputs.")
        return Shape(size, 1, 1)

    def hierarchy(self, classes: int) -> Tree | None:
        return read_tree(self.file("tree"), classes) if self.tree else None

    def runs(self, size: int) -> list[tuple[int, int]]:
        """The first value and the length of each group of the flat input."""
        tree, length = self.hierarchy(size), size // self.groups
        return tree.groups if tree else [(first, length) for first in range(0, size, length)]

    def emit_forward(self, e: Emitter) -> None:
        x, y = e.inputs[0], e.output
        if self.spatial and not self.tree:
            shares = e.tensor("shares", x)
            emit_softmax(e, x, shares, [(0, x.c)])  # as in Darknet, without the temperature
            e.run(reshape(e, shares, as_deposit(y)))
        else:
            emit_softmax(e, emit_flattening(e).inputs[0], y, self.runs(y.c), self.temperature)

    def emit_loss(self, e: Emitter) -> None:
        if not self.noloss:
            emit_comparison(e, cross_entropy)

    def emit_backward(self, e: Emitter) -> None:
        # No Jacobian, as in Darknet: so a [cost] after it doubles the gradient.
        if (x := e.input_delta()) is not None:
            e.run(reshape(e, e.delta, x))


@device
def cross_entropy(p: Vec, truth: Vec) -> tuple[Vec, Vec]:
    # Darknet does not weight the cost by the truth.
    cost = where((truth != 0) & (truth != IGNORED), -log(p), 0.0)
    return cost, where(truth == IGNORED, 0.0, truth - p)

"""[contrastive]: a loss on embeddings, which cannot be trained here. It passes them on, flat."""

from numba_darknet.graph.emitter import Emitter
from numba_darknet.graph.layer import Layer, Shape
from numba_darknet.kernels.copies import as_deposit
from numba_darknet.layers.common.rearranging import reshape
from numba_darknet.layers.registry import register_layer


@register_layer("contrastive")
class Contrastive(Layer):
    FLAT = True
    HARMLESS = frozenset(
        {"classes", "yolo_layer", "temperature", "cls_normalizer", "max_delta"}
        | {"contrastive_neg_max"}
    )

    def shape(self, *inputs: Shape) -> Shape:
        return Shape(inputs[0].size, 1, 1)

    def check_trainable(self) -> None:
        raise self.error("", "is not supported in training.", "Remove it to train the rest.")

    def emit_forward(self, e: Emitter) -> None:
        e.run(reshape(e, e.inputs[0], as_deposit(e.output)))

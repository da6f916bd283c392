"""[shortcut]: the previous layer's output plus earlier ones, then the activation."""

from typing import Annotated

from numba_darknet.graph.emitter import Emitter
from numba_darknet.graph.layer import Param, Shape
from numba_darknet.graph.options import Choice
from numba_darknet.kernels.activations import LINEAR
from numba_darknet.kernels.copies import as_deposit, copy
from numba_darknet.kernels.passes import Elementwise, Locality, Sums
from numba_darknet.kernels.tensor import Tensor, padded
from numba_darknet.layers.common.activated import Activated
from numba_darknet.layers.registry import register_layer
from numba_darknet.layers.shortcut.shortcut_weights import (
    NORMALISATIONS,
    PLAIN,
    Learning,
    Weighing,
    add_weight_gradient,
    find_factor,
)
from numba_darknet.layers.shortcut.views import (
    Adding,
    Correlating,
    Returning,
    add_products,
    add_view,
    any_view,
    deposit_view,
    store_products,
    view_of,
    weighted_view,
)

WEIGHTS_TYPES = "none", "per_feature", "per_channel"


@register_layer("shortcut")
class Shortcut(Activated):
    from_: tuple[int, ...]
    weights_type: Annotated[str, Choice(WEIGHTS_TYPES, {"per_layer": "per_feature"})] = "none"
    weights_normalization: Annotated[str, Choice(NORMALISATIONS, {"avg_relu": "relu"})] = "none"
    # pjreddie's fixed factors, on the previous layer and on the others.
    alpha: float = 1.0
    beta: float = 1.0

    def __post_init__(self) -> None:
        if self.learns and (self.alpha, self.beta) != (1, 1):
            raise self.error("weights_type", "cannot also have alpha or beta.", "Remove those.")

    @property
    def learns(self) -> bool:
        return self.weights_type != "none"

    @property
    def weighted(self) -> bool:
        return self.learns or (self.alpha, self.beta) != (1, 1)

    def sources(self) -> tuple[int, ...]:
        return self.index - 1, *self.earlier("from", self.from_)

    def is_plain_sum(self, *inputs: Shape) -> bool:
        plain = self.function is LINEAR and not self.weighted
        return plain and len(inputs) == 2 and inputs[0] == inputs[1]

    def params(self, *inputs: Shape) -> list[Param]:
        shape = len(inputs), self._sets(inputs[0].c)
        return [Param("weights", shape, fill=1.0, velocity_limit=1.0)] if self.learns else []

    def flops(self, *inputs: Shape) -> float:
        return inputs[0].size * len(self.from_) * (2 if self.learns else 1)

    def emit_forward(self, e: Emitter) -> None:
        if self.weighted:
            self._emit_weighted(e)
            return
        x, *others = e.inputs
        y, activation = self.destination(e)
        for remaining, other in zip(reversed(range(len(others))), others, strict=True):
            adding = Adding(x, view_of(other, y), y, LINEAR if remaining else activation)
            locality = Locality(y) if adding.other.same_shape else None
            e.run(Elementwise(add_view, adding, y.extent, effort=3, locality=locality))
            x = y
        self.emit_activation(e)

    def emit_backward(self, e: Emitter) -> None:
        self.emit_activation_backward(e)
        if self.learns:
            self._emit_gradient(e)
        for index in range(len(e.inputs)):
            if (delta := e.input_delta(index)) is not None:
                view = view_of(e.delta, delta)
                if self.weighted:
                    e.run(weighted_view(e.delta, self._weighing(e).factors, index, delta))
                elif view.same_shape:
                    e.run(copy(e.delta, delta))
                else:
                    e.run(Elementwise(deposit_view, Returning(view, delta), delta.extent, effort=3))

    def _sets(self, channels: int) -> int:
        return channels if self.weights_type == "per_channel" else 1

    def _weighing(self, e: Emitter) -> Weighing:
        count, channels = len(e.inputs), e.output.c
        # A source may have more channels than the output. Their factors are zeros.
        step = padded(max(x.c for x in e.inputs), e.granule)
        factors = Tensor(1, 1, count, channels, e.floats("factors", count * step, True), step)
        if not self.learns:
            return Weighing(e.constant([self.alpha] + [self.beta] * (count - 1)), 1, PLAIN, factors)
        normalisation = NORMALISATIONS[self.weights_normalization]
        return Weighing(e.param("weights"), self._sets(channels), normalisation, factors)

    def _emit_weighted(self, e: Emitter) -> None:
        weighing, (y, _) = self._weighing(e), self.destination(e)
        e.prepare(Elementwise(find_factor, weighing, weighing.factors.extent, scalar=True))
        for index, x in enumerate(e.inputs):
            e.run(weighted_view(x, weighing.factors, index, as_deposit(y, add=index > 0)))
        self.emit_activation_apart(e)

    def _emit_gradient(self, e: Emitter) -> None:
        weighing, delta = self._weighing(e), e.delta
        products = e.tensor("products", weighing.factors)
        for index, x in enumerate(e.inputs):
            summing = Correlating(any_view(x, delta), delta, products.data + index * products.step)
            e.run(Sums(add_products, store_products, summing, delta.extent, count=1, effort=4))
        learning = Learning(weighing, products, e.gradient("weights"))
        e.run(
            Elementwise(add_weight_gradient, learning, products.with_channels(weighing.sets), True)
        )

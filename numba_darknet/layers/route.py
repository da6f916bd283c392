"""[route]: earlier layers' channels, side by side."""

from numba_darknet.graph.layer import Piece, Shape
from numba_darknet.graph.options import Count, Positive
from numba_darknet.layers.common.joining import Joining
from numba_darknet.layers.registry import register_layer


@register_layer("route")
class Route(Joining):
    layers: tuple[int, ...]
    groups: Positive = 1
    group_id: Count = 0

    def sources(self) -> tuple[int, ...]:
        return self.earlier("layers", self.layers)

    def pieces(self, *inputs: Shape) -> list[Piece]:
        return [Piece(x.c // self.groups * self.group_id, x.c // self.groups) for x in inputs]

    def shape(self, *inputs: Shape) -> Shape:
        if self.group_id >= self.groups:
            cause = f"has group_id={self.group_id}, but only {self.groups} groups."
            raise self.error("group_id", cause, f"Count groups from 0 to {self.groups - 1}.")
        first = inputs[0]
        for source, x in zip(self.sources(), inputs, strict=True):
            if x.c % self.groups:
                cause = f"cannot split layer {source}'s {x.c} channels into {self.groups} groups."
                raise self.error("groups", cause, "Make groups a divisor of the channels.")
            if x[1:] != first[1:]:
                cause = f"cannot join layer {self.sources()[0]} ({first}) and layer {source} ({x})."
                raise self.size_error("layers", cause)
        return Shape(sum(x.c for x in inputs) // self.groups, first.h, first.w)

"""`random` in the last head: the input size changes every ten iterations."""

import math
import random
from itertools import pairwise

from numba_darknet.data.augment import random_factor
from numba_darknet.errors import DarknetError
from numba_darknet.formats import limits
from numba_darknet.graph.graph import Graph, resized
from numba_darknet.graph.layer import Shape
from numba_darknet.training.intervals import FIRST_SAMPLE

_USUAL_RANGE = 1.4  # what random=1 stands for
_PERIOD = 10
_LARGEST_FOR_THE_LAST = 100  # iterations


class Scales:
    """Without `random`, the cfg's size is the only one."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        given = graph.heads[-1].size_range if graph.heads else 0
        self._range = _USUAL_RANGE if given == 1 else given and max(given, 1 / given)
        self.largest = self._shape(self._range) if self._range else graph.input

    def at(self, iteration: int, seed: int) -> Shape:
        if iteration >= FIRST_SAMPLE:
            return self._graph.input
        ending = iteration > self._graph.net.max_batches - _LARGEST_FOR_THE_LAST
        if not self._range or iteration <= _PERIOD or ending:
            return self.largest
        rng = random.Random(f"size {seed} {(iteration - 1) // _PERIOD}")
        return self._shape(random_factor(rng, self._range))

    def graphs(self) -> list[Graph]:
        """One for each size that can be drawn, the largest first. None without `random`."""
        if not self._range:
            return []
        head, step = self._graph.heads[-1], self._graph.net.resize_step
        limits.NETWORK_SIDE.check(max(self.largest.w, self.largest.h), head.place("random"))
        # A side grows by a step wherever its rounding tips over.
        lowest, highest = 1 / self._range, self._range
        tips = {
            (count + 0.5) * step / side
            for side in (self._graph.input.w, self._graph.input.h)
            for count in range(math.ceil(highest * side / step))
        }
        bounds = sorted({lowest, 1, highest} | {tip for tip in tips if lowest < tip < highest})
        factors = [*bounds, *((low + high) / 2 for low, high in pairwise(bounds))]
        shapes = {self._graph.input, *map(self._shape, factors)}
        return [self._graph_at(shape) for shape in sorted(shapes, reverse=True)]

    def _shape(self, factor: float) -> Shape:
        given, step = self._graph.input, self._graph.net.resize_step
        h, w = (math.floor(factor * side / step + 1.5) * step for side in (given.h, given.w))
        return given if factor < 1 and (h > given.h or w > given.w) else Shape(given.c, h, w)

    def _graph_at(self, shape: Shape) -> Graph:
        head = self._graph.heads[-1]
        cause = f"random={head.random:g} would train at {shape.w} x {shape.h}"
        fix = f"Train at the cfg's size: --set {head.section.kind}.random=0"
        try:
            graph = resized(self._graph, shape)
        except DarknetError:
            fix += ". Or set resize_step in [net] to the factor by which the network shrinks."
            raise head.error("random", f"{cause}, where the layers do not fit.", fix) from None
        for node, given in zip(graph.nodes, self._graph.nodes, strict=True):
            if node.params != given.params or node.layer.RECURRENT:
                raise head.error(
                    "random", f"{cause}, but the {node.layer.title} has one size.", fix
                )
        return graph

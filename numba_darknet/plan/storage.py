"""Which layers share memory, so that routes, dropout and fused shortcuts move nothing.

A layer's output either owns its memory or is a run of another's channels. Deltas mirror this.
"""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from numba_darknet.graph.graph import Graph, Node
from numba_darknet.graph.layer import INPUT, Piece, Shape


class Home(NamedTuple):
    """The channels from `first` on of layer `owner`'s output."""

    owner: int
    first: int


class Storage:
    def __init__(
        self, graph: Graph, nodes: list[Node], granule: int, outputs: Collection[int] | None
    ) -> None:
        """`nodes` are those that run. `outputs` are read by the user; None means training."""
        self._graph, self._granule = graph, granule
        self._parents: dict[int, Home] = {}
        self._same_as: dict[int, int] = {}
        self.shared: set[tuple[int, int]] = set()  # a layer, and one of its inputs by position
        self.residuals: dict[int, int] = {}  # a layer, and what it adds for a later shortcut
        self.fused: set[int] = set()  # those shortcuts

        readers = Counter([*(outputs or ()), *(i for node in nodes for i in node.sources)])
        for node in nodes:
            pieces = node.layer.pieces(*node.inputs)
            if pieces is not None and (outputs is not None or self._may_share_deltas(node)):
                (self._view if len(pieces) == 1 else self._gather)(node, pieces)
            elif outputs is not None and node.layer.is_plain_sum(*node.inputs):
                self._fuse(node, readers)

    def shape(self, index: int) -> Shape:
        return self._graph.input if index == INPUT else self._graph.nodes[index].shape

    def home(self, index: int) -> Home:
        first = 0
        while index in self._parents:
            index, offset = self._parents[index]
            first += offset
        return Home(index, first)

    def _may_share_deltas(self, node: Node) -> bool:
        # Darknet's dropout overwrites its input, and so bends the slopes that are taken from it.
        # A network with a plugin has no numbers of Darknet's to match, and gets the true gradient.
        if node.layer.IN_PLACE and self._graph.uses_plugins:
            return False
        following = self._graph.nodes[node.index + 1 : node.index + 2]
        overwritten = any(other.layer.IN_PLACE for other in following) and not node.layer.IN_PLACE
        return not node.layer.onlyforward and not overwritten

    def _view(self, node: Node, pieces: list[Piece]) -> None:
        (piece,), (source,) = pieces, node.sources
        if self._fits(piece.first, piece.count, self.shape(source).c):
            self._parents[node.index] = Home(source, piece.first)
            self.shared.add((node.index, 0))
            if piece.count == self.shape(source).c:
                self._same_as[node.index] = source

    def _gather(self, node: Node, pieces: list[Piece]) -> None:
        start = 0
        for position, (source, piece) in enumerate(zip(node.sources, pieces, strict=True)):
            whole = piece.count == self.shape(source).c
            while source in self._same_as:
                source = self._same_as[source]
            free = whole and source not in self._parents
            if free and self._fits(start, piece.count, node.shape.c):
                self._parents[source] = Home(node.index, start)
                self.shared.add((node.index, position))
            start += piece.count

    def _fits(self, first: int, count: int, channels: int) -> bool:
        """Whole vectors are written, so a ragged end must be the whole tensor's too."""
        ends_well = count % self._granule == 0 or first + count == channels
        return first % self._granule == 0 and ends_well

    def _fuse(self, node: Node, readers: Counter[int]) -> None:
        writer, other = node.sources
        while readers[writer] == 1 and writer in self._same_as and writer not in self.fused:
            writer = self._same_as[writer]
        if (
            readers[writer] == 1
            and other < writer
            and self._graph.nodes[writer].layer.adds_residual
        ):
            self.residuals[writer] = other
            self.fused.add(node.index)
            self._parents[node.index] = Home(node.sources[0], 0)
            self._same_as[node.index] = node.sources[0]

"""Layers that can start from a sibling's output, as the larger pools of an SPP block can."""

from dataclasses import replace

from numba_darknet.graph.graph import Graph, Node
from numba_darknet.graph.layer import Piece


def cascaded(graph: Graph) -> Graph:
    """A graph with the same outputs. Gradients would differ where values tie."""
    nodes: list[Node] = []
    same_as: dict[int, int] = {}
    last_reader: dict[int, Node] = {}
    for node in graph.nodes:
        source = same_as.get(node.sources[0], node.sources[0]) if len(node.sources) == 1 else None
        if source is not None and node.layer.pieces(*node.inputs) == [Piece(0, node.inputs[0].c)]:
            same_as[node.index] = source
        elif source is not None:
            sibling, last_reader[source] = last_reader.get(source), node
            if sibling and (rest := node.layer.remainder_after(sibling.layer)):
                node = replace(node, layer=rest, sources=(sibling.index,), inputs=(sibling.shape,))
        nodes.append(node)
    return replace(graph, nodes=tuple(nodes))

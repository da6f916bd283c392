"""What a cfg describes, worked out from its shapes alone: `nd info`."""

from dataclasses import dataclass

from numba_darknet.formats.files import StrPath
from numba_darknet.formats.weights import HEADER_BYTES, LayerArrays, read_weights
from numba_darknet.graph.graph import Graph, Node

FLOAT_BYTES = 4


@dataclass(frozen=True)
class LayerSummary:
    index: int
    type: str
    line: int | None
    sources: tuple[int, ...]  # -1 is the network's input
    out: tuple[int, int, int]
    parameters: int
    bflops: float
    output_bytes: int


@dataclass(frozen=True)
class WeightsSummary:
    seen: int
    iteration: int
    layers: int  # that the file covers: fewer than all for a backbone


@dataclass(frozen=True)
class Summary:
    """The fields are the keys of the JSON. Work and outputs are those of one row."""

    input: tuple[int, int, int]
    layers: list[LayerSummary]
    parameters: int
    weights_bytes: int
    bflops: float
    output_bytes: int
    weights: WeightsSummary | None


def summarise(graph: Graph, weights: StrPath | None = None) -> Summary:
    layers = [_layer_summary(node) for node in graph.nodes]
    parameters = sum(layer.parameters for layer in layers)
    return Summary(
        graph.input,
        layers,
        parameters,
        weights_bytes=HEADER_BYTES + FLOAT_BYTES * parameters,
        bflops=sum(layer.bflops for layer in layers),
        output_bytes=sum(layer.output_bytes for layer in layers),
        weights=None if weights is None else _weights_summary(graph, weights),
    )


def stored_layers(graph: Graph) -> list[LayerArrays]:
    """The layers that are read from a weights file, with their sizes and no arrays."""
    return [
        LayerArrays(
            node.index,
            node.layer.title,
            [],
            FLOAT_BYTES * sum(param.size for param in node.params if param.loaded),
        )
        for node in graph.nodes
        if node.params and not node.layer.dontload
    ]


def _layer_summary(node: Node) -> LayerSummary:
    return LayerSummary(
        node.index,
        node.layer.section.kind,
        node.layer.section.place.line,
        node.sources,
        node.shape,
        parameters=sum(param.size for param in node.params),
        bflops=node.flops / 1e9,
        output_bytes=FLOAT_BYTES * node.shape.size,
    )


def _weights_summary(graph: Graph, weights: StrPath) -> WeightsSummary:
    layers, heads = stored_layers(graph), graph.heads
    end = heads[0].index - 1 if heads else None
    info = read_weights(weights, layers, allow_backbone=True, backbone_end=end, cfg=graph.path)
    missing = layers[info.layers_read :]
    iteration = info.seen // max(graph.net.rows_per_update, 1)
    return WeightsSummary(info.seen, iteration, missing[0].index if missing else len(graph.nodes))

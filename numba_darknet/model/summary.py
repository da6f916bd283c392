"""What a cfg describes, worked out from its shapes alone: `nd info`."""

from dataclasses import dataclass

from numba_darknet.formats.files import StrPath
from numba_darknet.formats.weights import HEADER_BYTES
from numba_darknet.graph.graph import Graph, Node
from numba_darknet.model.model import FLOAT_BYTES, stored_layers, weights_for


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
    layers = stored_layers(graph)
    info = weights_for(graph, weights, layers, allow_backbone=True)
    missing = layers[info.layers_read :]
    iteration = info.seen // max(graph.net.rows_per_update, 1)
    return WeightsSummary(info.seen, iteration, missing[0].index if missing else len(graph.nodes))

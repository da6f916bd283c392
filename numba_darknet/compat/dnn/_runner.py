"""Runs one model on blobs of any size, as far as any of OpenCV's layers."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from numba_darknet.compat.dnn._layers import Layer, Stage, shown_shape
from numba_darknet.errors import DarknetError, Place
from numba_darknet.graph.graph import Graph, resized, sizes_that_work
from numba_darknet.graph.head import Head
from numba_darknet.graph.layer import INPUT, Shape, SizeError
from numba_darknet.inference.engine import InferenceEngine
from numba_darknet.model.model import Model
from numba_darknet.targets.base import Target

# Each plan holds a packed copy of the weights.
PLANS_KEPT = 4

Tap = tuple[int, Stage]  # a section, and how far into it


class _Plan(NamedTuple):
    engine: InferenceEngine
    graph: Graph
    nodes: dict[Tap, int]


class Runner:
    def __init__(self, model: Model, target: Target) -> None:
        self._model, self._target = model, target
        self._usual = frozenset((index, Stage.OUTPUT) for index in model.graph.default_outputs)
        self._plans: dict[tuple[Shape, int, frozenset[Tap]], _Plan] = {}

    def run(self, x: NDArray[np.float32], layers: Sequence[Layer]) -> list[NDArray[np.float32]]:
        """The values behind `layers`: planar, and for a head not yet decoded."""
        taps = [_tap(layer) for layer in layers]
        wanted = list(dict.fromkeys(tap for tap in taps if tap[0] != INPUT))
        # A CPU is as fast on one picture after another, so there one plan serves every batch.
        batch = 1 if self._target.name == "cpu" and not self._model.graph.recurrent else len(x)
        key = Shape(*x.shape[1:]), batch, self._usual.union(wanted)
        plan = self._plans.pop(key, None) or self._new_plan(*key)
        self._plans[key] = plan  # the most recently used comes last

        outputs = plan.engine.run(x, [plan.nodes[tap] for tap in wanted])
        values = dict(zip(wanted, outputs, strict=True))
        return [
            values[tap].reshape(len(x), *shown_shape(plan.graph, tap[0]))
            if tap in values
            else x.copy()
            for tap in taps
        ]

    def _new_plan(self, shape: Shape, batch: int, taps: frozenset[Tap]) -> _Plan:
        model = self._model.stepwise(_at_size(self._model.graph, shape))
        nodes = {
            (index, stage): index if stage is Stage.OUTPUT else _add_twin(model, index, stage)
            for index, stage in sorted(taps, key=lambda tap: (tap[0], tap[1].value))
        }
        if len(self._plans) >= PLANS_KEPT:
            del self._plans[next(iter(self._plans))]
        engine = InferenceEngine(model, self._target, batch, list(nodes.values()))
        return _Plan(engine, model.graph, nodes)


def _tap(layer: Layer) -> Tap:
    inside = layer.stage in (Stage.SUMS, Stage.LINEAR)
    return layer.section, layer.stage if inside else Stage.OUTPUT


def _at_size(graph: Graph, shape: Shape) -> Graph:
    place, own = Place("blob"), graph.input
    if shape.c != own.c:
        raise place.error(
            f"it has {shape.c} channels, but {graph.path} takes {own.c}.",
            "Give an array of shape (N, C, H, W), as blobFromImage makes it.",
        )
    try:
        other = resized(graph, shape)
    except SizeError as error:
        advice = sizes_that_work([node.layer for node in graph.nodes], shape)
        raise DarknetError(f"{error}\n{advice}") from None
    for before, after in zip(graph.nodes, other.nodes, strict=True):
        same_weights = [p.shape for p in before.params] == [p.shape for p in after.params]
        flat_head = isinstance(before.layer, Head) and before.layer.FLAT
        if not same_weights or (flat_head and before.inputs != after.inputs):
            raise place.error(
                f"it is {shape.w} x {shape.h}, but the {before.layer.title} has a fixed size.",
                f"Make the blob {own.w} x {own.h}.",
            )
    return other


def _add_twin(model: Model, index: int, stage: Stage) -> int:
    """Adds a layer that does the start of a section's work, which plans fuse with the rest."""
    graph = model.graph
    node, twin = graph.nodes[index], len(graph.nodes)
    changes: dict[str, Any] = {"index": twin, "activation": "linear"}
    arrays = {p.name: model.arrays[node.owner, p.name] for p in graph.nodes[node.owner].params}
    if stage is Stage.SUMS:
        changes["batch_normalize"] = False
        arrays["biases"] = np.zeros_like(arrays["biases"])  # they belong to the batch norm
    model.arrays |= {(twin, name): array for name, array in arrays.items()}
    added = replace(node, layer=replace(node.layer, **changes), owner=twin)
    model.graph = replace(graph, nodes=(*graph.nodes, added))
    return twin

"""One set of weights, run as another graph than its cfg describes."""

import copy
from dataclasses import replace

from numba_darknet.graph.graph import Graph
from numba_darknet.model import Model


def with_graph(model: Model, graph: Graph) -> Model:
    """Shares the arrays with `model`. A recurrent network takes one step at a call."""
    variant = copy.copy(model)
    variant.graph = replace(graph, net=replace(graph.net, time_steps=1))
    variant.arrays = dict(model.arrays)
    return variant

"""The weights that a project's training starts from."""

import math

from numba_darknet.graph.graph import Graph
from numba_darknet.layers.heads.anchored import Anchored
from numba_darknet.model.model import Model

_OBJECT_ODDS = 0.02
_QUIET = 0.1


def start_model(graph: Graph, trained: Model, seed: int) -> Model:
    """`trained`, whatever its classes, with fresh heads that expect hardly any object.

    Darknet's fresh heads see an object everywhere. Unlearning that takes large gradients, which
    spoil the features that the backbone brings.
    """
    model = Model(graph, None, training=True, seed=seed)
    outlets = {graph.nodes[head.index].sources[0]: head for head in graph.heads}
    for key, array in model.arrays.items():
        known = trained.arrays.get(key)
        if key[0] not in outlets and known is not None and known.shape == array.shape:
            array[...] = known
    for index, head in outlets.items():
        if isinstance(head, Anchored) and (index, "weights") in model.arrays:
            model.arrays[index, "weights"] *= _QUIET
            biases = model.arrays[index, "biases"].reshape(-1, head.entries)
            biases[:, -head.classes - 1] = math.log(_OBJECT_ODDS)
    return model

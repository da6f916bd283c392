"""The values that each layer's input channels take, and the ranges that 8 bits are to cover."""

from collections.abc import Mapping, Sequence

import numpy as np

from numba_darknet.errors import Place
from numba_darknet.formats.calibration import LARGEST_VALUE, as_stored
from numba_darknet.inference.engine import Array, InferenceEngine
from numba_darknet.model.model import Model
from numba_darknet.targets.base import Target

# For each layer, (pictures, 3, channels): each picture's lowest, highest and mean values.
Statistics = Mapping[int, Array]

# How far, on a logarithmic scale, each end of a channel's range moves towards the layer's furthest.
WIDENING = 0.85
HEADROOM = 1.2
QUIET_SHARE = 1 / 256  # of the layer's furthest: the least that a channel counts as having reached


def measure_statistics(model: Model, target: Target, layers: Sequence[int], x: Array) -> Statistics:
    """Of the inputs of those layers, in float32."""
    graph = model.graph
    sources = sorted({graph.nodes[index].sources[0] for index in layers})
    engine = InferenceEngine(model, target, 1, [*sources, *graph.default_outputs])
    found = {i: np.empty((len(x), 3, graph.nodes[i].shape.c), np.float32) for i in sources}
    for row, picture in enumerate(x):
        outputs = engine.run_alone(picture)
        if not all(max(y.max(), -y.min()) < LARGEST_VALUE / 2 for y in outputs):
            raise (model.origin or Place(graph.path)).error(
                "with these weights the network's values are not finite.",
                "Check that they are this cfg's. If their training diverged, use an earlier file.",
            )
        for source, output in zip(sources, outputs, strict=False):
            values = output.reshape(graph.nodes[source].shape.c, -1)
            found[source][row] = values.min(axis=1), values.max(axis=1), values.mean(axis=1)
    return {index: found[graph.nodes[index].sources[0]] for index in layers}


def ranges_from(seen: Array) -> Array:
    """The lowest value, the highest and the mean for each channel, from one layer's statistics.

    A channel's own range would clip on other pictures, as a few do not excite every channel. And
    since weights take on their channels' units, a narrow channel's would be rounded coarsely. One
    range for the whole layer would leave such a channel too few levels. So it gets one in between.
    """
    reach = np.maximum([-seen[:, 0].min(axis=0), seen[:, 1].max(axis=0)], 0, dtype=float)
    furthest = reach.max(axis=1, keepdims=True)
    reach = np.maximum(reach, QUIET_SHARE * furthest)
    below, above = HEADROOM * reach ** (1 - WIDENING) * furthest**WIDENING
    return as_stored(np.array([-below, above, seen[:, 2].mean(axis=0)]))

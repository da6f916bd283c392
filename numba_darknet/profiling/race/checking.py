"""No engine is timed before it has given the right answer."""

from collections.abc import Sequence

import numpy as np

from numba_darknet.errors import DarknetError
from numba_darknet.graph.graph import Graph
from numba_darknet.graph.head import Head
from numba_darknet.profiling.race.contest import Array, Entry, Forward

TOLERANCE = 1e-3
# Agreement proves little unless the input moves the outputs by far more than the tolerance.
LEAST_MIRROR_CHANGE = 10 * TOLERANCE


def finish_line(graph: Graph) -> list[int]:
    """The layers at which peers stop: they are spared the logistic function of the heads."""
    nodes = [graph.nodes[index] for index in graph.default_outputs]
    return [node.sources[0] if isinstance(node.layer, Head) else node.index for node in nodes]


def relative_error(actual: Sequence[Array], expected: Sequence[Array]) -> float:
    """The worst output's distance from what was expected, over the latter's length."""
    if [np.size(array) for array in actual] != [np.size(array) for array in expected]:
        return float("inf")
    errors = [
        np.linalg.norm(np.ravel(found) - wanted) / max(float(np.linalg.norm(wanted)), 1e-30)
        for found, wanted in zip(actual, (y.ravel().astype(float) for y in expected), strict=True)
    ]
    return float(np.max(errors))


def judge(actual: Sequence[Array], expected: Sequence[Array]) -> Entry:
    error = relative_error(actual, expected)
    if error <= TOLERANCE:
        return Entry(error=error)
    return Entry(failed=f"its outputs are off by {error:.1e}; {TOLERANCE:.0e} is allowed")


def mirror_change(forward: Forward, x: Array) -> float:
    """How far a mirrored input moves the output that it moves least."""
    pairs = zip(forward(np.ascontiguousarray(x[..., ::-1])), forward(x), strict=True)
    change = float(np.min([relative_error([mirrored], [plain]) for mirrored, plain in pairs]))
    if not change >= LEAST_MIRROR_CHANGE:
        raise DarknetError(
            f"A mirrored input changes the outputs by only {change:.1e}, so they cannot be checked."
            "\nGive weights that carry the input through to the outputs."
        )
    return change

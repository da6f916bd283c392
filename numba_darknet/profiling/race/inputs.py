"""Seeded pictures, boxes and weights, the same for every engine."""

from pathlib import Path

import numpy as np

from numba_darknet.graph.graph import Graph
from numba_darknet.model.model import Model
from numba_darknet.profiling.race.contest import Array, CannotRun
from numba_darknet.profiling.race.peers import require

BOXES_A_PICTURE = 12
# Centred on its bend, each activation magnifies rounding errors: a hundred layers make them 1e-3.
NORM_BIAS = 1.0


def pictures(graph: Graph, rows: int) -> Array:
    """Blocks of noise at several scales, which strides do not average away as they do pixels."""
    random, (c, h, w) = np.random.default_rng(0), graph.input
    sides = 1, 4, 16, 64
    total = np.zeros((rows, c, h, w), np.float32)
    for side in sides:
        blocks = random.random((rows, c, h // side + 1, w // side + 1), np.float32)
        total += blocks.repeat(side, axis=2).repeat(side, axis=3)[..., :h, :w]
    total /= len(sides)
    return total


def boxes(graph: Graph, rows: int) -> list[Array]:
    """For each picture, rows of class, x, y, w, h that lie inside it."""
    random, shape = np.random.default_rng(0), (rows, BOXES_A_PICTURE)
    classes = random.integers(graph.classes, size=(*shape, 1))
    centres, sizes = random.uniform(0.2, 0.8, (*shape, 2)), random.uniform(0.05, 0.4, (*shape, 2))
    return list(np.concatenate([classes, centres, sizes], axis=2).astype(np.float32))


def write_random_weights(graph: Graph, x: Array, path: Path) -> None:
    """Batch norm is fitted to `x`: otherwise the signal dies out long before the heads."""
    model = Model(graph, None, training=False)
    for index, name in model.arrays:
        if name == "scales":
            model.arrays[index, "biases"][...] = NORM_BIAS
    try:
        require("torch")
        from numba_darknet.profiling.race.twin import Twin

        Twin(model).fit_batch_norm(x)
    except CannotRun as reason:
        raise CannotRun(f"random weights cannot be fitted: {reason}") from None
    model.save(path)

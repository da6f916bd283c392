"""A bounding volume hierarchy, which lets suppression pass over boxes that are far away.

Boxes of one size and place lie together in leaves of `LEAF`. The tree is a heap: node 1 is the
root, and node n has the children 2n and 2n + 1. A node holds the extremes of the boxes below it.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

LEAF = 32
# A node's values. The first three are negated, so that each value is a maximum.
LEAST_AREA, LEAST_LEFT, LEAST_TOP, MOST_RIGHT, MOST_BOTTOM, MOST_WIDTH, MOST_HEIGHT, NODE = range(8)

_CELLS_PER_SIDE = 16  # centres are told apart down to this share of a box


def by_size_and_place(
    boxes: NDArray[np.float32], class_ids: NDArray[np.integer[Any]], nms: float
) -> NDArray[np.intp]:
    """By class, by the magnitudes of width and height, and then along a Z-order curve."""
    # The higher the threshold, the more alike in size are the boxes that can exceed it.
    octaves = 1 if nms > 0.6 else 3
    exponents = np.frexp(boxes[:, 2:])[1] // octaves * octaves
    with np.errstate(all="ignore"):  # any order is right for boxes that are not finite
        cells = np.floor(np.ldexp(boxes[:, :2] * _CELLS_PER_SIDE, -exponents)).astype(np.int64)
    bits = cells.clip(-(2**30), 2**30 - 1) + 2**30
    for shift in 16, 8, 4, 2, 1:  # puts a zero between each two bits
        bits = (bits | bits << shift) & (2**64 // (2**shift + 1))
    order: NDArray[np.intp] = (bits[:, 0] << 1 | bits[:, 1]).argsort()
    return order[np.lexsort((*exponents[order].T.astype(np.int16), class_ids[order]))]


def build_tree(boxes: NDArray[np.float32]) -> NDArray[np.float32]:
    """A row for each node, over `boxes` in their order. The second half are the leaves."""
    x, y, w, h = boxes.T
    with np.errstate(all="ignore"):
        left, top, right, bottom = x - w / 2, y - h / 2, x + w / 2, y + h / 2
        values = np.array([-w * h, -left, -top, right, bottom, right - left, bottom - top])
    leaves = np.fmax.reduceat(values, np.arange(0, len(boxes), LEAF), axis=1).T
    first = 1 << (len(leaves) - 1).bit_length()
    tree = np.full((2 * first, NODE), -np.inf, np.float32)
    tree[first : first + len(leaves)] = np.fmax(leaves, -np.inf)
    while first > 1:
        level = tree[first : 2 * first]
        tree[first // 2 : first] = np.maximum(level[::2], level[1::2])
        first //= 2
    return tree

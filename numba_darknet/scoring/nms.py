"""Greedy non-maximum suppression, for each class apart."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from numba_darknet.scoring.overlap import Floats, centre_distance, edges, iou

# Candidates are settled this many at a time: a few array operations cover a usual picture,
# and a crowded one never needs the whole square of overlaps.
_BLOCK = 64
_STRETCH = 2048  # later candidates compared with a block at once; bounds the temporaries

Indices = NDArray[np.intp]


def suppress(
    boxes: Floats,
    scores: Floats,
    class_ids: NDArray[np.integer[Any]],
    nms: float,
    distance_power: float | None,
) -> NDArray[np.intp]:
    """The indices that survive, best first. As in Darknet, `nms` = 0 suppresses nothing.

    The overlap is IoU, or with a `distance_power` DIoU with that exponent.
    """
    ranking = np.argsort(-scores, kind="stable")
    if nms <= 0 or len(ranking) < 2:
        return ranking
    by_class = np.argsort(class_ids[ranking], kind="stable")
    order = ranking[by_class]
    keep = np.empty(len(order), bool)
    keep[by_class] = _survivors(edges(boxes[order]), class_ids[order], nms, distance_power)
    return ranking[keep]


def _survivors(
    sides: Floats, classes: NDArray[np.integer[Any]], nms: float, distance_power: float | None
) -> NDArray[np.bool_]:
    """For candidates sorted by class and then by falling score."""

    def clashes(better: Indices, worse: Indices) -> tuple[Indices, Indices]:
        """The pairs that overlap too much, in the order of `better`."""
        a, b = sides.take(better, axis=1)[..., None], sides.take(worse, axis=1)
        # Comparisons are far cheaper than an IoU, and rule out most pairs.
        near = (a[0] < b[2]) & (b[0] < a[2]) & (a[1] < b[3]) & (b[1] < a[3])
        rows, columns = np.divmod(np.flatnonzero(near), len(worse))
        first, second = better[rows], worse[columns]
        rivals = (first < second) & (classes[first] == classes[second])
        first, second = first[rivals], second[rivals]
        a, b = sides.take(first, axis=1), sides.take(second, axis=1)
        overlap = iou(a, b)
        hits = np.flatnonzero(overlap > nms)
        if distance_power is not None and len(hits):
            # DIoU is never above IoU, so only these few pairs need the costly power.
            penalty = centre_distance(a[:, hits], b[:, hits]) ** distance_power
            hits = hits[overlap[hits] - penalty > nms]
        return first[hits], second[hits]

    alive = np.ones(len(classes), bool)
    start = 0
    while len(block := start + np.flatnonzero(alive[start:])[:_BLOCK]):
        for better, worse in zip(*(side.tolist() for side in clashes(block, block)), strict=True):
            if alive[better]:
                alive[worse] = False
        start = int(block[-1]) + 1
        if start == len(classes):
            break
        # Only the block's last class goes on beyond it.
        last_class = classes[start - 1]
        winners = block[alive[block] & (classes[block] == last_class)]
        end = np.searchsorted(classes, last_class, side="right")
        rest = start + np.flatnonzero(alive[start:end])
        for offset in range(0, len(rest), _STRETCH):
            alive[clashes(winners, rest[offset : offset + _STRETCH])[1]] = False
    return alive

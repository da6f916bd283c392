"""Greedy non-maximum suppression, for each class apart."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from numba_darknet.scoring.overlap import Floats, centre_distance, edges, iou

# Candidates are settled this many at a time: a few array operations cover a usual picture,
# and a crowded one never needs the whole square of overlaps.
_BLOCK = 64
_MOST_PAIRS = 1 << 14  # keeps the temporaries in the cache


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

    def clashes(better: NDArray[np.intp], worse: NDArray[np.intp]) -> NDArray[np.intp]:
        """The (2, pairs) indices that overlap too much, in the order of `better`."""
        overlap = iou(sides[:, better, None], sides[:, None, worse])
        rows, columns = np.nonzero(overlap > nms)
        first, second = better[rows], worse[columns]
        real = (first < second) & (classes[first] == classes[second])
        if distance_power is not None:
            # DIoU is never above IoU, so only these few pairs need the costly power.
            distance = centre_distance(sides[:, first], sides[:, second])
            real &= overlap[rows, columns] - distance**distance_power > nms
        return np.array([first[real], second[real]])

    alive = np.ones(len(classes), bool)
    start = 0
    while len(block := start + np.flatnonzero(alive[start:])[:_BLOCK]):
        for better, worse in clashes(block, block).T.tolist():
            if alive[better]:
                alive[worse] = False
        # Only the block's last class goes on beyond it.
        start = int(block[-1]) + 1
        last_class = classes[start - 1]
        winners = block[alive[block] & (classes[block] == last_class)]
        end = np.searchsorted(classes, last_class, side="right")
        rest = start + np.flatnonzero(alive[start:end])
        step = _MOST_PAIRS // len(winners)
        for offset in range(0, len(rest), step):
            alive[clashes(winners, rest[offset : offset + step])[1]] = False
    return alive

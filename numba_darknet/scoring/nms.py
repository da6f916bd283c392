"""Greedy non-maximum suppression, for each class apart."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from numba_darknet.kernels.language import (
    Floats,
    Lanes,
    Vec,
    Width,
    Words,
    device,
    lanes,
    maximum,
    minimum,
    numbered,
    unroll,
    where,
)
from numba_darknet.kernels.maths import exp, log
from numba_darknet.kernels.records import Fixed, Record
from numba_darknet.targets.cpu import host

# The rows of the kernel's table, which has a column for each candidate.
LEFT, TOP, RIGHT, BOTTOM, AREA, ALIVE, ROWS = range(7)


def suppress(
    boxes: NDArray[np.floating[Any]],
    scores: NDArray[np.floating[Any]],
    class_ids: NDArray[np.integer[Any]],
    nms: float,
    distance_power: float | None,
) -> NDArray[np.intp]:
    """The indices that survive, best first. As in Darknet, `nms` = 0 suppresses nothing.

    The overlap is IoU, or with a `distance_power` DIoU with that exponent, in float32.
    """
    ranking, count = (-scores).argsort(kind="stable"), len(scores)
    if boxes.shape != (count, 4) or class_ids.shape != (count,):
        raise ValueError(f"{count} scores, boxes {boxes.shape} and classes {class_ids.shape}")
    if not 0 < nms < 1 or count < 2:
        return ranking
    order = ranking[class_ids[ranking].argsort(kind="stable")].astype(np.int64, copy=False)
    vector, survives = host.vector_width(), np.empty(count, np.int64)
    table = np.zeros((ROWS, count + vector.lanes), np.float32)
    contest = _Contest(
        boxes=Floats(np.ascontiguousarray(boxes, np.float32)),
        classes=Words(np.ascontiguousarray(class_ids, np.int64)),
        order=Words(order),
        count=count,
        table=Floats(table),
        stride=table.shape[1],
        survives=Words(survives),
        nms=nms,
        has_distance=distance_power is not None,
        power=distance_power or 0.0,
        vector=vector,
        vector_lanes=vector.lanes,
    )
    host.run(_settle, contest)
    return ranking.compress(survives[ranking])


class _Contest(Record):
    boxes: Floats
    classes: Words
    order: Words  # by class, and then by falling score
    count: int
    table: Floats  # in that order
    stride: int
    survives: Words
    nms: float
    has_distance: int
    power: float
    vector: Width
    vector_lanes: Fixed


@device
def _settle(a: _Contest) -> None:
    for i in range(a.count):
        box, column = a.boxes + 4 * a.order[i], a.table + i
        for axis in unroll(2):
            column[(LEFT + axis) * a.stride] = box[axis] - box[2 + axis] * 0.5
            column[(RIGHT + axis) * a.stride] = box[axis] + box[2 + axis] * 0.5
        column[AREA * a.stride], column[ALIVE * a.stride] = box[2] * box[3], 1.0
    alive, end = a.table + ALIVE * a.stride, 0
    for i in range(a.count):
        while end < a.count and a.classes[a.order[end]] == a.classes[a.order[i]]:
            end += 1
        a.survives[a.order[i]] = 1 if alive[i] > 0 else 0
        if alive[i] > 0:
            for first in range(i + 1, end, a.vector_lanes):
                worse, rivals = lanes(a.vector, first), numbered(lanes(a.vector, 0)) < end - first
                alive[worse] = where(rivals & (_overlap(a, i, worse) > a.nms), 0.0, alive[worse])


@device
def _overlap(a: _Contest, i: int, others: Lanes) -> Vec:
    """NaN, which exceeds no threshold, where boxes are empty or infinite."""
    width, across, full_width = _along(a, LEFT, i, others)
    height, down, full_height = _along(a, TOP, i, others)
    areas, shared = a.table + AREA * a.stride, width * height
    overlap = shared / (areas[i] + areas[others] - shared)
    if a.has_distance:
        diagonal = full_width * full_width + full_height * full_height
        distance = (across * across + down * down) / diagonal
        overlap -= where((distance == 0) & (a.power > 0), 0.0, exp(a.power * log(distance)))
    return overlap


@device
def _along(a: _Contest, axis: int, i: int, others: Lanes) -> tuple[Vec, Vec, Vec]:
    """The length that the boxes share, that between their centres, and that around both."""
    starts, ends = a.table + axis * a.stride, a.table + (axis + RIGHT) * a.stride
    start, end, other_start, other_end = starts[i], ends[i], starts[others], ends[others]
    return (
        maximum(minimum(end, other_end) - maximum(start, other_start), 0.0),
        (start + end - other_start - other_end) * 0.5,
        maximum(end, other_end) - minimum(start, other_start),
    )

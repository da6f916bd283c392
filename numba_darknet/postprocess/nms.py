"""Greedy non-maximum suppression, for each class apart."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from numba_darknet.kernels.language import (
    Floats,
    Lanes,
    Mask,
    Vec,
    Width,
    Words,
    device,
    lanes,
    maximum,
    minimum,
    numbered,
    real,
    unroll,
    where,
)
from numba_darknet.kernels.maths import exp, log
from numba_darknet.kernels.records import Fixed, Record
from numba_darknet.postprocess.box_tree import (
    LEAF,
    LEAST_AREA,
    LEAST_LEFT,
    MOST_RIGHT,
    MOST_WIDTH,
    NODE,
    build_tree,
    by_size_and_place,
)
from numba_darknet.targets.cpu import host

# The rows of the kernel's table, which has a column for each candidate. WORST is its greatest
# overlap so far with a box that is kept.
LEFT, TOP, RIGHT, BOTTOM, AREA, WORST, ROWS = range(7)
# The rows of its whole numbers: each box's column, each column's class as a range of columns, and
# the result, which its length follows.
COLUMN, CLASS_START, CLASS_END, KEPT, INDEX_ROWS = range(5)
IOU, DIOU, COVER = range(3)

ANY_OVERLAP = 1e-30  # as a threshold, since 0 means no suppression
_CROWD = 2048  # with more boxes of one class, a tree is quicker than trying every pair
_SLACK = 0.999  # for the rounding of a node's bound


def suppress(
    boxes: NDArray[np.floating[Any]],
    scores: NDArray[np.floating[Any]],
    class_ids: NDArray[np.integer[Any]],
    nms: float,
    distance_power: float | None,
    *,
    eta: float = 1.0,
    by_cover: bool = False,
) -> NDArray[np.intp]:
    """The indices that survive, best first. As in Darknet, `nms` = 0 suppresses nothing.

    The overlap is IoU, or with a `distance_power` DIoU with that exponent, or `by_cover` the share
    of the weaker box that the better one covers; all in float32. As in OpenCV, each box that is
    kept multiplies `nms` by `eta`, as long as `nms` is above 0.5.
    """
    ranking, count = (-scores).argsort(kind="stable"), len(scores)
    if boxes.shape != (count, 4) or class_ids.shape != (count,):
        raise ValueError(f"{count} scores, boxes {boxes.shape} and classes {class_ids.shape}")
    least_nms = nms if eta == 1 or nms <= 0.5 else 0.5 * eta
    if not 0 < least_nms < 1 or count < 2:
        return ranking
    boxes, tree = np.ascontiguousarray(boxes, np.float32), None
    order = ranking[class_ids[ranking].argsort(kind="stable")]
    if count > _CROWD and (class_ids[order[_CROWD:]] == class_ids[order[:-_CROWD]]).any():
        order = by_size_and_place(boxes, class_ids, least_nms)
        tree = build_tree(boxes[order])
    vector = host.vector_width()
    table = np.zeros((ROWS, count + vector.lanes), np.float32)
    indices = np.empty(INDEX_ROWS * count + 1, np.int64)
    contest = _Contest(
        boxes=Floats(boxes),
        lists=Words(np.concatenate((order, ranking, class_ids), dtype=np.int64)),
        count=count,
        table=Floats(table),
        indices=Words(indices),
        tree=Floats(tree),
        nodes=0 if tree is None else len(tree),
        nms=nms,
        least_nms=least_nms,
        eta=eta,
        measure=COVER if by_cover else IOU if distance_power is None else DIOU,
        power=distance_power or 0.0,
        vector=vector,
        vector_lanes=vector.lanes,
    )
    host.run(_settle, contest)
    return indices[KEPT * count :][: indices[-1]].astype(np.intp)


class _Contest(Record):
    boxes: Floats
    lists: Words  # each column's box, the boxes from the best on, and each box's class
    count: int
    table: Floats  # by class; within one as the tree needs, or without a tree from the best on
    indices: Words
    tree: Floats
    nodes: int
    nms: float
    least_nms: float
    eta: float
    measure: int
    power: float
    vector: Width
    vector_lanes: Fixed


@device
def _row(a: _Contest, row: int) -> Floats:
    return a.table + row * (a.count + a.vector_lanes)


@device
def _settle(a: _Contest) -> None:
    _fill_table(a)
    kept, nms = 0, real(a.nms)
    for rank in range(a.count):
        box = a.lists[a.count + rank]
        i = a.indices[COLUMN * a.count + box]
        if _row(a, WORST)[i] <= nms:
            a.indices[KEPT * a.count + kept] = box
            kept += 1
            nms = where(nms > 0.5, nms * a.eta, nms)
            start, end = a.indices[CLASS_START * a.count + i], a.indices[CLASS_END * a.count + i]
            if a.nodes:
                _compare_in_tree(a, i, start, end)
            else:
                _compare(a, i, i + 1, end)
    a.indices[INDEX_ROWS * a.count] = kept


@device
def _fill_table(a: _Contest) -> None:
    classes, start, end = a.lists + 2 * a.count, 0, 0
    for i in range(a.count):
        box = a.boxes + 4 * a.lists[i]
        for axis in unroll(2):
            _row(a, LEFT + axis)[i] = box[axis] - box[2 + axis] * 0.5
            _row(a, RIGHT + axis)[i] = box[axis] + box[2 + axis] * 0.5
        _row(a, AREA)[i] = box[2] * box[3]
        if i == end:
            start = i
            while end < a.count and classes[a.lists[end]] == classes[a.lists[i]]:
                end += 1
        a.indices[COLUMN * a.count + a.lists[i]] = i
        a.indices[CLASS_START * a.count + i], a.indices[CLASS_END * a.count + i] = start, end


@device
def _compare_in_tree(a: _Contest, i: int, start: int, end: int) -> None:
    """Walks depth first. It also marks better boxes, which does no harm: they are settled."""
    node, first, columns = 1, 0, LEAF * (a.nodes >> 1)
    while first < end:
        if first + columns > start and _may_overlap(a, i, a.tree + node * NODE):
            if columns > LEAF:
                node, columns = 2 * node, columns >> 1
                continue
            _compare(a, i, maximum(first, start), minimum(first + columns, end))
        first += columns
        while node & 1:
            node, columns = node >> 1, 2 * columns
        node += 1


@device
def _may_overlap(a: _Contest, i: int, node: Floats) -> Mask:
    """`_overlap` with the node's extremes, which none of its boxes can exceed."""
    shared = _most_shared(a, 0, i, node) * _most_shared(a, 1, i, node)
    whole = -node[LEAST_AREA]
    if a.measure != COVER:
        whole = _row(a, AREA)[i] + whole - shared
    return (shared > 0) & (shared / maximum(whole, 0.0) >= a.least_nms * _SLACK)


@device
def _most_shared(a: _Contest, axis: int, i: int, node: Floats) -> Vec:
    start = maximum(_row(a, LEFT + axis)[i], -node[LEAST_LEFT + axis])
    end = minimum(_row(a, RIGHT + axis)[i], node[MOST_RIGHT + axis])
    return maximum(minimum(end - start, node[MOST_WIDTH + axis]), 0.0)


@device
def _compare(a: _Contest, i: int, start: int, end: int) -> None:
    worst = _row(a, WORST)
    for first in range(start, end, a.vector_lanes):
        others, are_rivals = lanes(a.vector, first), numbered(lanes(a.vector, 0)) < end - first
        overlap = _overlap(a, i, others)
        worst[others] = where(are_rivals & (overlap > worst[others]), overlap, worst[others])


@device
def _overlap(a: _Contest, i: int, others: Lanes) -> Vec:
    """NaN, which exceeds no threshold, where boxes are empty or infinite."""
    width, across, full_width = _along(a, LEFT, i, others)
    height, down, full_height = _along(a, TOP, i, others)
    areas, shared = _row(a, AREA), width * height
    if a.measure == COVER:
        return shared / areas[others]
    overlap = shared / (areas[i] + areas[others] - shared)
    if a.measure == DIOU:
        diagonal = full_width * full_width + full_height * full_height
        distance = (across * across + down * down) / diagonal
        overlap -= where((distance == 0) & (a.power > 0), 0.0, exp(a.power * log(distance)))
    return overlap


@device
def _along(a: _Contest, axis: int, i: int, others: Lanes) -> tuple[Vec, Vec, Vec]:
    """The length that the boxes share, that between their centres, and that around both."""
    starts, ends = _row(a, axis), _row(a, axis + RIGHT)
    start, end, other_start, other_end = starts[i], ends[i], starts[others], ends[others]
    return (
        maximum(minimum(end, other_end) - maximum(start, other_start), 0.0),
        (start + end - other_start - other_end) * 0.5,
        maximum(end, other_end) - minimum(start, other_start),
    )

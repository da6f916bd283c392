"""Which detection continues which track.

The rounds follow ByteTrack (Zhang et al., 2022): confident detections choose first, and weak ones
may only continue a track that is left over. Three things are added. Boxes of like shape are
preferred. A track may take a detection of another class if the boxes agree closely, since a
detector wavers between car and truck. And a last round compares enlarged boxes, for objects that
jump by most of their own size.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from numba_darknet.postprocess.neighbours import Indices, touching_pairs
from numba_darknet.postprocess.overlap import Floats
from numba_darknet.tracking.assignment import best_matching

Flags = NDArray[np.bool_]

# The least IoU between a track's predicted box and a detection.
_CONFIDENT_IOU = 0.2
_WEAK_IOU = 0.4
_NEW_TRACK_IOU = 0.3
_OTHER_CLASS_IOU = 0.6
# A track that was missing is open to false alarms. So it needs a box of like shape, or a part of
# its own box, as an object gives that comes out from behind another.
_LOST_LIKENESS = 0.5
_LOST_INSIDE = 0.7
_OTHER_CLASS_WEIGHT = 0.9  # so little less that a clearly more confident class takes over
_DIP = 0.6  # below this share of a track's own confidence, a detection is weak for that track
# A detection is a double if it has this IoU with a better one of another class. Within a class, it
# is one if this share of the smaller box lies in the larger, which is at most this much larger.
_DOUBLE_IOU = 0.7
_DOUBLE_INSIDE = 0.9
_DOUBLE_GROWTH = 6
# In the last round a false alarm could lead a track astray. So the detection must be like the
# track in shape and in confidence.
_ENLARGEMENT = 2.5
_ENLARGED_IOU = 0.3
_LEAST_LIKENESS = 0.8
_LEAST_CONFIDENCE_SHARE = 0.97


class Boxes(NamedTuple):
    """Those of the tracks, or of a frame's detections. The last axis has an entry for each."""

    boxes: Floats  # centre x, centre y, width and height
    class_ids: Indices
    scores: Floats  # for a track, the mean of its latest
    is_sure: Flags  # a confirmed track, or a confident detection


class _Pairs(NamedTuple):
    first: Indices
    second: Indices
    iou: Floats
    inside: Floats  # the share of the smaller box that lies in the larger
    likeness: Floats  # of their widths times that of their heights; 1 for the same shape


def associate(tracks: Boxes, found: Boxes, is_lost: Flags) -> tuple[Indices, Indices, Indices]:
    """The tracks that go on, their detections, and the detections that start a track.

    `is_lost` marks the tracks that had no detection in the last frame.
    """
    matches = np.full(len(tracks.scores), -1, np.intp)
    is_free = np.ones(len(found.scores), np.bool_)

    def match(i: Indices, j: Indices, weights: Floats, allowed: Flags) -> None:
        pairs = (allowed & (matches[i] < 0) & is_free[j]).nonzero()[0]
        if len(pairs):
            i, j = best_matching(i[pairs], j[pairs], weights[pairs])
            matches[i], is_free[j] = j, False

    i, j, iou, inside, likeness = _pairs(tracks.boxes, found.boxes)
    is_alike = tracks.class_ids[i] == found.class_ids[j]
    weights = iou * likeness**2 * (1 + found.scores[j])
    weights[~is_alike] *= _OTHER_CLASS_WEIGHT
    iou[~is_alike & (iou < _OTHER_CLASS_IOU)] = 0
    iou[is_lost[i] & (likeness < _LOST_LIKENESS) & (inside < _LOST_INSIDE)] = 0
    is_confirmed = tracks.is_sure[i]
    is_confident = found.is_sure[j] & (found.scores[j] > _DIP * tracks.scores[i])
    match(i, j, weights, is_confirmed & is_confident & (iou > _CONFIDENT_IOU))
    match(i, j, weights, is_confirmed & (iou > _WEAK_IOU))
    match(i, j, weights, ~is_confirmed & (iou > _NEW_TRACK_IOU))

    lost, left = (matches < 0).nonzero()[0], (is_free & found.is_sure).nonzero()[0]
    if len(lost) and len(left):
        i, j, iou, _, likeness = _pairs(tracks.boxes[:, lost], found.boxes[:, left], _ENLARGEMENT)
        i, j = lost[i], left[j]
        is_alike = (tracks.class_ids[i] == found.class_ids[j]) & (likeness > _LEAST_LIKENESS)
        is_alike &= found.scores[j] > _LEAST_CONFIDENCE_SHARE * tracks.scores[i]
        match(i, j, iou * likeness, is_alike & (iou > _ENLARGED_IOU))

    # A double neither starts a track nor helps a new one to its id.
    is_held = np.zeros_like(is_free)
    is_held[matches[tracks.is_sure & (matches >= 0)]] = True
    is_double = _doubles(found, is_held)
    continued = (matches >= 0).nonzero()[0]
    continued = continued[~is_double[matches[continued]]]
    return continued, matches[continued], (is_free & found.is_sure & ~is_double).nonzero()[0]


def _doubles(found: Boxes, is_held: Flags) -> Flags:
    """Second boxes of an object: with another class, around a part of it, or around it and more.

    A detection that a confirmed track holds is no double, and is better than any other.
    """
    is_double, others = np.zeros_like(is_held), (~is_held).nonzero()[0]
    if len(others):
        i, j, iou, inside, likeness = _pairs(found.boxes[:, others], found.boxes)
        i, rank = others[i], np.where(is_held, np.inf, found.scores)
        is_worse = (rank[j] > rank[i]) | ((rank[j] == rank[i]) & (j < i))
        is_nested = (inside > _DOUBLE_INSIDE) & (likeness > 1 / _DOUBLE_GROWTH)
        is_alike = found.class_ids[i] == found.class_ids[j]
        is_double[i[is_worse & np.where(is_alike, is_nested, iou > _DOUBLE_IOU)]] = True
    return is_double


def _pairs(first: Floats, second: Floats, enlargement: float = 1) -> _Pairs:
    """The boxes that touch. All are finite and have an area."""

    def corners(boxes: Floats) -> Floats:
        half = boxes[2:] * (enlargement / 2)
        return np.concatenate((boxes[:2] - half, boxes[:2] + half))

    a, b = corners(first), corners(second)
    i, j = touching_pairs(a.astype(np.float32), b.astype(np.float32))  # which is quicker
    a, b = a.take(i, 1), b.take(j, 1)
    shared = np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])
    a, b = a[2:] - a[:2], b[2:] - b[:2]
    area, ratios = shared[0] * shared[1], np.minimum(a, b) / np.maximum(a, b)
    a, b = a[0] * a[1], b[0] * b[1]
    return _Pairs(i, j, area / (a + b - area), area / np.minimum(a, b), ratios[0] * ratios[1])

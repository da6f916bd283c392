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
_OTHER_CLASS_WEIGHT = 0.9  # so little less that a clearly more confident class takes over
_DIP = 0.6  # below this share of a track's own confidence, a detection is weak for that track
_SAME_OBJECT_IOU = 0.7
# In the last round a false alarm could lead a track astray. So the detection must be like the
# track in shape and in confidence.
_ENLARGEMENT = 2.5
_ENLARGED_IOU = 0.3
_LEAST_LIKENESS = 0.65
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
    likeness: Floats  # of their widths times that of their heights; 1 for the same shape


def associate(tracks: Boxes, found: Boxes) -> tuple[Indices, Indices]:
    """The tracks that go on, and their detections."""
    matches = np.full(len(tracks.scores), -1, np.intp)
    is_free = np.ones(len(found.scores), np.bool_)

    def match(i: Indices, j: Indices, weights: Floats, allowed: Flags) -> None:
        pairs = (allowed & (matches[i] < 0) & is_free[j]).nonzero()[0]
        if len(pairs):
            i, j = best_matching(i[pairs], j[pairs], weights[pairs])
            matches[i], is_free[j] = j, False

    i, j, iou, likeness = _pairs(tracks.boxes, found.boxes)
    is_alike = tracks.class_ids[i] == found.class_ids[j]
    weights = iou * likeness**2 * (1 + found.scores[j])
    weights[~is_alike] *= _OTHER_CLASS_WEIGHT
    iou[~is_alike & (iou < _OTHER_CLASS_IOU)] = 0
    is_confirmed = tracks.is_sure[i]
    is_confident = found.is_sure[j] & (found.scores[j] > _DIP * tracks.scores[i])
    match(i, j, weights, is_confirmed & is_confident & (iou > _CONFIDENT_IOU))
    match(i, j, weights, is_confirmed & (iou > _WEAK_IOU))
    match(i, j, weights, ~is_confirmed & (iou > _NEW_TRACK_IOU))

    lost, left = (matches < 0).nonzero()[0], (is_free & found.is_sure).nonzero()[0]
    if len(lost) and len(left):
        i, j, iou, likeness = _pairs(tracks.boxes[:, lost], found.boxes[:, left], _ENLARGEMENT)
        i, j = lost[i], left[j]
        is_alike = (tracks.class_ids[i] == found.class_ids[j]) & (likeness > _LEAST_LIKENESS)
        is_alike &= found.scores[j] > _LEAST_CONFIDENCE_SHARE * tracks.scores[i]
        match(i, j, iou * likeness, is_alike & (iou > _ENLARGED_IOU))
    continued = (matches >= 0).nonzero()[0]
    return continued, matches[continued]


def newcomers(found: Boxes, matched: Indices) -> Indices:
    """The confident detections that are left, but for an object's second class."""
    is_new = found.is_sure.copy()
    is_new[matched] = False
    new = is_new.nonzero()[0]
    if len(new) and (found.class_ids != found.class_ids[0]).any():
        i, j, iou, _ = _pairs(found.boxes[:, new], found.boxes)
        i, rank = new[i], found.scores.copy()
        rank[matched] = np.inf
        is_second = (rank[j] > rank[i]) | ((rank[j] == rank[i]) & (j < i))
        is_second &= (found.class_ids[i] != found.class_ids[j]) & (iou > _SAME_OBJECT_IOU)
        is_new[i[is_second]] = False
    return is_new.nonzero()[0]


def _pairs(first: Floats, second: Floats, enlargement: float = 1) -> _Pairs:
    """The boxes that touch. All are finite and have an area."""

    def corners(boxes: Floats) -> Floats:
        half = boxes[2:] * (enlargement / 2)
        return np.concatenate((boxes[:2] - half, boxes[:2] + half))

    a, b = corners(first), corners(second)
    i, j = touching_pairs(a, b)
    a, b = a.take(i, 1), b.take(j, 1)
    shared = np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2])
    a, b = a[2:] - a[:2], b[2:] - b[:2]
    area, ratios = shared[0] * shared[1], np.minimum(a, b) / np.maximum(a, b)
    return _Pairs(i, j, area / (a[0] * a[1] + b[0] * b[1] - area), ratios[0] * ratios[1])

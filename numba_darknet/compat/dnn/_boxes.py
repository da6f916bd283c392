"""OpenCV's non-maximum suppression, on boxes of left, top, width and height."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from numba_darknet.errors import Place
from numba_darknet.scoring.nms import suppress
from numba_darknet.scoring.overlap import edges, iou

# OpenCV's bindings turn an empty vector into an empty tuple.
Vector = NDArray[Any] | tuple[()]

_ANY_OVERLAP = 1e-30  # to `suppress`, 0 would mean no suppression


def NMSBoxes(
    bboxes: ArrayLike,
    scores: ArrayLike,
    score_threshold: float,
    nms_threshold: float,
    eta: float = 1.0,
    top_k: int = 0,
) -> Vector:
    """The indices of the boxes to keep, best first. Only the `top_k` best compete, if it is set."""
    one_class = np.zeros(np.size(scores), np.intp)
    return NMSBoxesBatched(bboxes, scores, one_class, score_threshold, nms_threshold, eta, top_k)


def NMSBoxesBatched(
    bboxes: ArrayLike,
    scores: ArrayLike,
    class_ids: ArrayLike,
    score_threshold: float,
    nms_threshold: float,
    eta: float = 1.0,
    top_k: int = 0,
) -> Vector:
    """As `NMSBoxes`, but a box suppresses only those of its own class."""
    boxes, confidences = np.array(bboxes, np.float64), np.asarray(scores, np.float32).ravel()
    classes, count = np.asarray(class_ids, np.intp).ravel(), len(confidences)
    if len(classes) != count or (boxes.shape != (count, 4) and (count or boxes.size)):
        raise Place("bboxes").error(
            f"its shape is {boxes.shape}, with {count} scores and {len(classes)} classes.",
            "Give a left, top, width and height for each.",
        )
    if not (score_threshold >= 0 and nms_threshold >= 0 and eta > 0):
        raise Place("NMSBoxes").error(
            "a threshold is negative, or eta is not positive.", "Give numbers from 0 to 1."
        )
    chosen = np.flatnonzero(confidences > np.float32(score_threshold))
    if not len(chosen):
        return ()
    chosen = chosen[np.argsort(-confidences[chosen], kind="stable")][: top_k if top_k > 0 else None]
    boxes, classes = boxes[chosen], classes[chosen]
    boxes[:, :2] += boxes[:, 2:] / 2
    empty = boxes[:, 2] * boxes[:, 3] == 0  # to OpenCV, any two of these are the same box
    if eta < 1:
        kept = _with_falling_threshold(boxes, classes, empty, nms_threshold, eta)
    else:
        kept = suppress(boxes, confidences[chosen], classes, nms_threshold or _ANY_OVERLAP, None)
        if nms_threshold < 1 and empty.any():
            kept = np.delete(kept, np.flatnonzero(empty[kept])[1:])
    return chosen[kept].astype(np.int32)


def _with_falling_threshold(
    boxes: NDArray[np.float64],
    classes: NDArray[np.intp],
    empty: NDArray[np.bool_],
    threshold: float,
    eta: float,
) -> NDArray[np.intp]:
    """Each box that is kept multiplies the threshold by `eta`, as long as that is above 0.5."""
    sides, worst, kept = edges(boxes), np.zeros(len(boxes)), []
    for index in range(len(boxes)):
        if worst[index] <= threshold:
            kept.append(index)
            overlaps = iou(sides[:, [index]], sides) * (classes == classes[index])
            worst = np.maximum(worst, np.where(empty & empty[index], 1, overlaps))
            threshold *= eta if threshold > 0.5 else 1
    return np.array(kept, np.intp)

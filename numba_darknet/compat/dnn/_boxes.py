"""OpenCV's non-maximum suppression, on boxes of left, top, width and height."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from numba_darknet.errors import Place
from numba_darknet.postprocess.nms import ANY_OVERLAP, suppress

# OpenCV's bindings turn an empty vector into an empty tuple.
Vector = NDArray[Any] | tuple[()]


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
    # To OpenCV any two empty boxes are the same box, so only a threshold of 1 lets a second pass.
    eta, empty = min(eta, 1.0), boxes[:, 2] * boxes[:, 3] == 0
    is_repeat = empty & (empty.cumsum() > 1)
    if is_repeat.any():
        stay = ~is_repeat | (nms_threshold * eta ** np.arange(len(boxes)) >= 1)
        boxes, classes, chosen = boxes[stay], classes[stay], chosen[stay]
    nms = nms_threshold or ANY_OVERLAP
    return chosen[suppress(boxes, confidences[chosen], classes, nms, None, eta=eta)].astype(
        np.int32
    )

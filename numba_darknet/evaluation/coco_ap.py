"""Average precision over the overlaps 0.5 to 0.95 and by object size, by COCO's rules."""

from typing import TypedDict

import numpy as np
from numpy.typing import NDArray

from numba_darknet.evaluation.mean_ap import precision_at
from numba_darknet.postprocess.overlap import Floats, edges, iou, share_inside

THRESHOLDS = np.linspace(0.5, 0.95, 10)
# The areas of boxes, in the picture's own pixels. Both bounds belong to a size.
SIZES = {"all": (0, np.inf), "small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, 1e10)}
_RECALLS = np.linspace(0, 1, 101)
_MOST_DETECTIONS = 100  # of one class in one picture
_WRONG, _RIGHT, _EXCUSED = range(3)
# Matching is done for each size at each threshold. These pairs are the rows of the arrays below.
_ROW_THRESHOLDS = np.tile(THRESHOLDS, len(SIZES))
_ROW_AREAS = np.repeat(np.array(list(SIZES.values())), len(THRESHOLDS), axis=0)


class SizeScore(TypedDict):
    size: str
    truths: int
    ap_50: float | None  # None without a truth
    ap_50_95: float | None


class CocoTally:
    def __init__(self, classes: int) -> None:
        self._truths = np.zeros((classes, len(_ROW_THRESHOLDS)), np.int64)
        # For each class and picture: the confidences, and an outcome for each row.
        self._found: dict[int, list[tuple[Floats, NDArray[np.int8]]]] = {}

    def add(self, detections: Floats, truths: Floats, crowds: Floats, pixels: int) -> None:
        """Rows as for `Tally`, the detections best first. `pixels` is the picture's area."""
        counted = _has_size(truths[:, 1:], pixels)
        np.add.at(self._truths, truths[:, 0].astype(int), counted)
        unmatched = np.where(_has_size(detections[:, 2:], pixels), _WRONG, _EXCUSED).astype(np.int8)
        for class_id in np.unique(detections[:, 0]):
            own = np.flatnonzero(detections[:, 0] == class_id)[:_MOST_DETECTIONS]
            wanted, excusing = truths[:, 0] == class_id, crowds[crowds[:, 0] == class_id, 1:]
            outcomes = unmatched[own]
            if wanted.any() or len(excusing):
                boxes = map(edges, (detections[own, 2:], truths[wanted, 1:], excusing))
                _match(outcomes, counted[wanted].T, *boxes)
            self._found.setdefault(int(class_id), []).append((detections[own, 1], outcomes))

    def result(self) -> tuple[list[float | None], list[SizeScore]]:
        """Each class's AP@0.5:0.95 (None without a truth), and the classes' mean for each size."""
        shape = len(self._truths), len(SIZES), len(THRESHOLDS)
        scores = np.array([self._scores(i) for i in range(len(self._truths))]).reshape(shape)
        truths = self._truths.reshape(shape)[..., 0]
        sizes = []
        for index, size in enumerate(SIZES):
            known = scores[truths[:, index] > 0, index]
            sizes.append(
                SizeScore(
                    size=size,
                    truths=int(truths[:, index].sum()),
                    ap_50=float(known[:, 0].mean()) if len(known) else None,
                    ap_50_95=float(known.mean()) if len(known) else None,
                )
            )
        pairs = zip(scores[:, 0], truths[:, 0], strict=True)
        return [float(aps.mean()) if count else None for aps, count in pairs], sizes

    def _scores(self, class_id: int) -> Floats:
        scores, truths = np.zeros(len(_ROW_THRESHOLDS)), self._truths[class_id]
        if class_id in self._found:
            confidences, outcomes = map(np.concatenate, zip(*self._found[class_id], strict=True))
            ranked = outcomes[np.argsort(-confidences, kind="stable")].T
            for row in np.flatnonzero(truths):
                hits = ranked[row][ranked[row] != _EXCUSED] == _RIGHT
                scores[row] = precision_at(_RECALLS, hits, int(truths[row])).mean()
        return scores


def _has_size(boxes: Floats, pixels: int) -> NDArray[np.bool_]:
    """For each box and each row."""
    with np.errstate(all="ignore"):  # an untrained net can predict infinite sizes
        areas = boxes[:, 2:3] * boxes[:, 3:4] * pixels
    # Labels are rounded fractions, and a box of 32 x 32 pixels must stay on the bound.
    outside = (areas < _ROW_AREAS[:, 0] * (1 - 1e-4)) | (areas > _ROW_AREAS[:, 1] * (1 + 1e-4))
    inside: NDArray[np.bool_] = ~outside
    return inside


def _match(
    outcomes: NDArray[np.int8],
    counted: NDArray[np.bool_],
    detections: Floats,
    truths: Floats,
    crowds: Floats,
) -> None:
    """Changes the `outcomes` of the detections that match a truth or lie in a crowd.

    Unlike in Darknet, a detection whose best truth is taken tries its next best. Only if no truth
    of the row's size is left for it, may a crowd or a truth of another size excuse it.
    """
    in_crowd = share_inside(detections[:, :, None], crowds[:, None, :]).max(axis=1, initial=0)
    outcomes[in_crowd[:, None] >= _ROW_THRESHOLDS] = _EXCUSED
    # Reversed, since of equal overlaps COCO takes the last.
    overlaps, counted = iou(detections[:, :, None], truths[:, None, ::-1]), counted[:, ::-1]
    free, rows = np.ones(counted.shape, bool), np.arange(len(counted))
    for index in np.flatnonzero(overlaps.max(axis=1, initial=0) >= THRESHOLDS[0]):
        near = np.flatnonzero(overlaps[index] >= THRESHOLDS[0])
        overlap, wanted = overlaps[index, near], counted[:, near]
        allowed = free[:, near] & (overlap >= _ROW_THRESHOLDS[:, None])
        offers = (overlap + wanted) * (allowed & (wanted | (overlap > in_crowd[index])))
        best, won = near[offers.argmax(axis=1)], offers.any(axis=1)
        free[won, best[won]] = False
        outcomes[index, won] = np.where(counted[rows, best], _RIGHT, _EXCUSED)[won]

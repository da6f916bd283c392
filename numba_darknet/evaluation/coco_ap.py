"""Average precision over the overlaps 0.5 to 0.95, by the rules of COCO's evaluation."""

import numpy as np
from numpy.typing import NDArray

from numba_darknet.evaluation.mean_ap import precision_at
from numba_darknet.postprocess.overlap import Floats, edges, iou, share_inside

THRESHOLDS = np.linspace(0.5, 0.95, 10)
_RECALLS = np.linspace(0, 1, 101)
_MOST_DETECTIONS = 100  # of one class in one picture
_WRONG, _RIGHT, _EXCUSED = range(3)


class CocoTally:
    def __init__(self, classes: int) -> None:
        self._truths = np.zeros(classes, np.int64)
        # For each class and picture: the confidences, and an outcome for each threshold.
        self._found: dict[int, list[tuple[Floats, NDArray[np.int8]]]] = {}

    def add(self, detections: Floats, truths: Floats, crowds: Floats) -> None:
        """Rows as for `Tally`, the detections best first."""
        self._truths += np.bincount(truths[:, 0].astype(int), minlength=len(self._truths))
        for class_id in np.unique(detections[:, 0]):
            own = detections[detections[:, 0] == class_id][:_MOST_DETECTIONS]
            wanted, excusing = (rows[rows[:, 0] == class_id, 1:] for rows in (truths, crowds))
            outcomes = _match(edges(own[:, 2:]), edges(wanted), edges(excusing))
            self._found.setdefault(int(class_id), []).append((own[:, 1].copy(), outcomes))

    def result(self) -> list[NDArray[np.float64] | None]:
        """For each class, its AP at each of the thresholds; None if it has no truth."""
        return [self._scores(i) if truths else None for i, truths in enumerate(self._truths)]

    def _scores(self, class_id: int) -> NDArray[np.float64]:
        if class_id not in self._found:
            return np.zeros(len(THRESHOLDS))
        confidences, outcomes = map(np.concatenate, zip(*self._found[class_id], strict=True))
        ranked = outcomes[np.argsort(-confidences, kind="stable")].T
        hits = (row[row != _EXCUSED] == _RIGHT for row in ranked)
        truths = int(self._truths[class_id])
        return np.array([precision_at(_RECALLS, row, truths).mean() for row in hits])


def _match(detections: Floats, truths: Floats, crowds: Floats) -> NDArray[np.int8]:
    """Unlike in Darknet, a detection whose best truth is taken tries its next best."""
    in_crowd = share_inside(detections[:, :, None], crowds[:, None, :]).max(axis=1, initial=0)
    outcomes = np.where(in_crowd[:, None] >= THRESHOLDS, _EXCUSED, _WRONG).astype(np.int8)
    # Reversed, since of equal overlaps COCO takes the last.
    overlaps = iou(detections[:, :, None], truths[:, None, ::-1])
    free = np.ones((len(THRESHOLDS), truths.shape[1]), bool)
    for index in np.flatnonzero(overlaps.max(axis=1, initial=0) >= THRESHOLDS[0]):
        offers = overlaps[index] * free
        won = offers.max(axis=1) >= THRESHOLDS
        free[won, offers.argmax(axis=1)[won]] = False
        outcomes[index, won] = _RIGHT
    return outcomes

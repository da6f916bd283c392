"""Which classes a detector takes for which."""

from collections import Counter
from typing import TypedDict

import numpy as np

from numba_darknet.evaluation.mean_ap import excuses
from numba_darknet.postprocess.overlap import Floats, edges, iou


class Cell(TypedDict):
    truth: int | None  # None: nothing is labelled there
    detected: int | None  # None: the object was missed
    count: int


class Confusion:
    def __init__(self, iou_thresh: float, thresh: float) -> None:
        self._iou_thresh, self._thresh = iou_thresh, thresh
        self._counts: Counter[tuple[int | None, int | None]] = Counter()

    def add(self, detections: Floats, truths: Floats, ignored: Floats) -> None:
        """Rows as for `Tally`, the detections best first. Pairs of one class are made first."""
        detections = detections[detections[:, 1] > self._thresh]
        sides, truth_sides = edges(detections[:, 2:]), edges(truths[:, 1:])
        free = np.ones(len(truths), bool)

        def claim(index: int, same_class: bool) -> bool:
            allowed = free & (truths[:, 0] == detections[index, 0]) if same_class else free
            overlaps = iou(sides[:, index, None], truth_sides) * allowed
            if overlaps.max(initial=0) <= self._iou_thresh:
                return False
            free[overlaps.argmax()] = False
            self._counts[int(truths[overlaps.argmax(), 0]), int(detections[index, 0])] += 1
            return True

        unpaired = [index for index in range(len(detections)) if not claim(index, True)]
        excused = np.logical_or(*excuses(detections, ignored, self._iou_thresh))
        for index in unpaired:
            if not claim(index, False) and not excused[index]:
                self._counts[None, int(detections[index, 0])] += 1
        self._counts.update((int(class_id), None) for class_id in truths[free, 0])

    def result(self) -> list[Cell]:
        """The cells that are not 0, row by row: thousands of classes make few of them."""
        order = sorted(self._counts, key=lambda pair: [np.inf if i is None else i for i in pair])
        return [Cell(truth=t, detected=d, count=self._counts[t, d]) for t, d in order]

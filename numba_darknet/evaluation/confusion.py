"""Which classes a detector takes for which."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple, TypedDict

import numpy as np

from numba_darknet.evaluation.mean_ap import excuses
from numba_darknet.postprocess.overlap import Floats, edges, iou

RIGHT, MISSED, FALSE_ALARM, WRONG_CLASS = "right", "missed", "false alarm", "wrong class"


class Cell(TypedDict):
    truth: int | None  # None: nothing is labelled there
    detected: int | None  # None: the object was missed
    count: int


class Pair(NamedTuple):
    """A labelled object and its detection, of which one may be missing."""

    truth: int | None
    detected: int | None
    confidence: float | None
    box: list[float]  # x, y, w, h of the detection; of the label if it was missed

    @property
    def kind(self) -> str:
        if self.truth is None or self.detected is None:
            return FALSE_ALARM if self.truth is None else MISSED
        return RIGHT if self.truth == self.detected else WRONG_CLASS


def pair_up(detections: Floats, truths: Floats, ignored: Floats, iou_thresh: float) -> list[Pair]:
    """Rows as for `Tally`, the detections best first. Pairs of one class are made first."""
    sides, truth_sides = edges(detections[:, 2:]), edges(truths[:, 1:])
    free, pairs = np.ones(len(truths), bool), []

    def note(truth: int | None, index: int) -> None:
        class_id, confidence, *box = detections[index].tolist()
        pairs.append(Pair(truth, int(class_id), confidence, box))

    def claim(index: int, same_class: bool) -> bool:
        allowed = free & (truths[:, 0] == detections[index, 0]) if same_class else free
        overlaps = iou(sides[:, index, None], truth_sides) * allowed
        if overlaps.max(initial=0) <= iou_thresh:
            return False
        free[overlaps.argmax()] = False
        note(int(truths[overlaps.argmax(), 0]), index)
        return True

    unpaired = [index for index in range(len(detections)) if not claim(index, True)]
    excused = np.logical_or(*excuses(detections, ignored, iou_thresh))
    for index in unpaired:
        if not claim(index, False) and not excused[index]:
            note(None, index)
    return pairs + [
        Pair(int(class_id), None, None, box) for class_id, *box in truths[free].tolist()
    ]


class Confusion:
    def __init__(self) -> None:
        self._counts: Counter[tuple[int | None, int | None]] = Counter()

    def add(self, pairs: Iterable[Pair]) -> None:
        self._counts.update((pair.truth, pair.detected) for pair in pairs)

    def result(self) -> list[Cell]:
        """The cells that are not 0, row by row: thousands of classes make few of them."""
        order = sorted(self._counts, key=lambda pair: [np.inf if i is None else i for i in pair])
        return [Cell(truth=t, detected=d, count=self._counts[t, d]) for t, d in order]

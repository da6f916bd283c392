"""Mean average precision, by the rules of Darknet's `detector map`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from numba_darknet.evaluation.thresholds import Sweep
from numba_darknet.formats.ignored import CROWD, DIFFICULT
from numba_darknet.postprocess.overlap import Floats, edges, iou, share_inside


@dataclass(frozen=True)
class ClassScore:
    class_id: int
    name: str
    ap: float
    truths: int
    tp: int
    fp: int

    def __getitem__(self, key: str) -> Any:
        """So that `classes[0]["ap"]` works here as it does on the JSON."""
        return vars(self)[key]


@dataclass(frozen=True)
class Evaluation:
    """A detector's scores; shares run from 0 to 1.

    `map` and each `ap` use every detection. The other figures use those above `thresh`.
    """

    map: float
    classes: list[ClassScore]
    precision: float
    recall: float
    f1: float
    average_iou: float
    tp: int
    fp: int
    fn: int
    images: int
    iou: float
    thresh: float
    points: int


class Tally:
    """Matches detections to truths picture by picture, then ranks them all."""

    def __init__(self, names: Sequence[str], iou_thresh: float = 0.5) -> None:
        self._names = names
        self._iou_thresh = iou_thresh
        self.truths = np.zeros(len(names), np.int64)
        self.images = 0
        # Rows of class, confidence and IoU with the truth that was won (0: a false positive).
        self.outcomes: list[Floats] = [np.empty((0, 3))]

    def add(self, detections: Floats, truths: Floats, ignored: Floats | None = None) -> None:
        """Detections are rows of class, confidence, x, y, w, h; truths lack the confidence.

        `ignored` is as `read_ignored` gives it.
        """
        detections = np.asarray(detections, np.float64).reshape(-1, 6)
        detections = detections[np.argsort(-detections[:, 1], kind="stable")]
        truths = np.asarray(truths, np.float64).reshape(-1, 5)
        best, overlap = _best_truths(detections, truths)
        matched = overlap > self._iou_thresh
        # The most confident claim wins a truth; the others do not try their second best.
        claims = np.flatnonzero(matched)
        winners = claims[np.unique(best[claims], return_index=True)[1]]
        won = np.zeros(len(detections))
        won[winners] = overlap[winners]
        outcomes = np.column_stack([detections[:, :2], won])
        if ignored is not None:
            difficult, crowded = excuses(detections, ignored, self._iou_thresh)
            # A second claim on a truth is wrong in Darknet, but COCO lets it fall to a crowd.
            outcomes = outcomes[~(difficult & ~matched) & ~(crowded & (won == 0))]
        self.outcomes.append(outcomes)
        self.truths += np.bincount(truths[:, 0].astype(int), minlength=len(self._names))
        self.images += 1

    def extend(self, other: "Tally") -> None:
        """As if its pictures were added now."""
        self.outcomes += other.outcomes
        self.truths += other.truths
        self.images += other.images

    def result(self, thresh: float = 0.25, points: int = 0) -> Evaluation:
        bounds, confidence, won = self._ranked()
        hit, confident = won > 0, confidence > thresh
        classes = []
        for class_id, name in enumerate(self._names):
            own = slice(bounds[class_id], bounds[class_id + 1])
            truths = int(self.truths[class_id])
            ap = _average_precision(hit[own], truths, points)
            tp = int((hit[own] & confident[own]).sum())
            classes.append(
                ClassScore(class_id, name, ap, truths, tp, int(confident[own].sum()) - tp)
            )
        tp, fp = sum(score.tp for score in classes), sum(score.fp for score in classes)
        fn = int(self.truths.sum()) - tp
        return Evaluation(
            # A class without truths counts as 0, as in Darknet.
            map=_share(sum(score.ap for score in classes), len(classes)),
            classes=classes,
            precision=_share(tp, tp + fp),
            recall=_share(tp, tp + fn),
            f1=_share(2 * tp, 2 * tp + fp + fn),
            average_iou=_share(float(won[confident].sum()), tp + fp),
            tp=tp,
            fp=fp,
            fn=fn,
            images=self.images,
            iou=self._iou_thresh,
            thresh=thresh,
            points=points,
        )

    def precision_curves(self, points: int) -> list[Floats]:
        """For each class, the precision at evenly spaced recalls."""
        bounds, _, won = self._ranked()
        recalls = np.arange(points) / (points - 1)
        return [
            precision_at(recalls, won[start:end] > 0, int(truths) or 1)
            for start, end, truths in zip(bounds, bounds[1:], self.truths, strict=False)
        ]

    def sweeps(self) -> tuple[Sweep, list[Sweep]]:
        """The counts at every threshold: for all classes together, and for each."""
        bounds, confidence, won = self._ranked()
        return Sweep.of(confidence, won > 0, int(self.truths.sum())), [
            Sweep.of(confidence[start:end], won[start:end] > 0, int(truths))
            for start, end, truths in zip(bounds, bounds[1:], self.truths, strict=False)
        ]

    def _ranked(self) -> tuple[NDArray[np.intp], Floats, Floats]:
        """Where each class starts, and the outcomes by class and then by falling confidence."""
        outcomes = np.concatenate(self.outcomes)
        class_ids, confidence, won = outcomes[np.lexsort((-outcomes[:, 1], outcomes[:, 0]))].T
        return np.searchsorted(class_ids, np.arange(len(self._names) + 1)), confidence, won


def excuses(
    detections: Floats, ignored: Floats, iou_thresh: float
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """Which detections are of a difficult object, and which lie within a crowd of their class."""
    difficult, crowds = (ignored[ignored[:, 5] == kind, :5] for kind in (DIFFICULT, CROWD))
    return (
        _best_truths(detections, difficult)[1] > iou_thresh,
        _best_truths(detections, crowds, share_inside)[1] > iou_thresh,
    )


def _best_truths(
    detections: Floats, truths: Floats, measure: Callable[[Floats, Floats], Floats] = iou
) -> tuple[NDArray[np.intp], Floats]:
    """For each detection, the truth of its class that it overlaps most, and by how much."""
    best, overlap = np.zeros(len(detections), np.intp), np.zeros(len(detections))
    if len(truths):
        sides, truth_sides = edges(detections[:, 2:]), edges(truths[:, 1:])
        step = max(1, (1 << 18) // len(truths))  # bounds the memory on crowded pictures
        for start in range(0, len(detections), step):
            rows = slice(start, start + step)
            overlaps = measure(sides[:, rows, None], truth_sides[:, None, :])
            overlaps *= detections[rows, :1] == truths[:, 0]
            best[rows], overlap[rows] = overlaps.argmax(axis=1), overlaps.max(axis=1)
    return best, overlap


def _average_precision(hits: NDArray[np.bool_], truths: int, points: int) -> float:
    """`hits` are one class's detections, most confident first."""
    if not truths or not len(hits):
        return 0.0
    if not points:
        return float(_best_precision(hits)[hits].sum() / truths)
    return float(precision_at(np.arange(points) / (points - 1), hits, truths).mean())


def precision_at(recalls: Floats, hits: NDArray[np.bool_], truths: int) -> Floats:
    """The best precision at each recall or beyond; 0 where it is never reached."""
    ranks = np.searchsorted(np.cumsum(hits) / truths, recalls)
    return np.append(_best_precision(hits), 0)[ranks]


def _best_precision(hits: NDArray[np.bool_]) -> Floats:
    precision = np.cumsum(hits) / np.arange(1, len(hits) + 1)
    return np.maximum.accumulate(precision[::-1])[::-1]


def _share(part: float, whole: float) -> float:
    return part / whole if whole else 0.0

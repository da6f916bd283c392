"""What `nd map` reports beyond Darknet's figures, which are all that a training run needs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from numba_darknet.evaluation.coco_ap import CocoTally
from numba_darknet.evaluation.confusion import Cell, Confusion
from numba_darknet.evaluation.mean_ap import ClassScore, Evaluation, Tally
from numba_darknet.postprocess.overlap import Floats

_CURVE_POINTS = 101


@dataclass(frozen=True)
class FullClassScore(ClassScore):
    ap_50_95: float | None  # None without a truth
    precision_curve: list[float]  # at the recalls 0, 0.01, ..., 1


@dataclass(frozen=True)
class FullEvaluation(Evaluation):
    classes: list[FullClassScore]  # type: ignore[assignment]
    map_50_95: float
    confusion: list[Cell]


class FullTally(Tally):
    def __init__(self, names: Sequence[str], iou_thresh: float, thresh: float) -> None:
        super().__init__(names, iou_thresh)
        self._thresh = thresh
        self._coco, self._confusion = CocoTally(len(names)), Confusion(iou_thresh, thresh)

    def add(self, detections: Floats, truths: Floats, ignored: Floats | None = None) -> None:
        super().add(detections, truths, ignored)
        detections = np.asarray(detections, np.float64).reshape(-1, 6)
        detections = detections[np.argsort(-detections[:, 1], kind="stable")]
        truths = np.asarray(truths, np.float64).reshape(-1, 5)
        ignored = np.empty((0, 6)) if ignored is None else ignored
        self._coco.add(detections, truths, ignored[:, :5])  # COCO knows no difficult objects
        self._confusion.add(detections, truths, ignored)

    def full_result(self, points: int) -> FullEvaluation:
        plain = self.result(self._thresh, points)
        averages = [None if aps is None else float(aps.mean()) for aps in self._coco.result()]
        rows = zip(plain.classes, averages, self.precision_curves(_CURVE_POINTS), strict=True)
        classes = [
            FullClassScore(**vars(row), ap_50_95=average, precision_curve=curve.round(4).tolist())
            for row, average, curve in rows
        ]
        known = [average for average in averages if average is not None]
        figures = {key: value for key, value in vars(plain).items() if key != "classes"}
        return FullEvaluation(
            **figures,
            classes=classes,
            map_50_95=sum(known) / max(len(known), 1),
            confusion=self._confusion.result(),
        )

"""What `nd map` reports beyond Darknet's figures, which are all that a training run needs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from numba_darknet.evaluation.coco_ap import CocoTally, SizeScore
from numba_darknet.evaluation.confusion import Cell, Confusion, Pair, pair_up
from numba_darknet.evaluation.mean_ap import ClassScore, Evaluation, Tally
from numba_darknet.postprocess.overlap import Floats

_CURVE_POINTS = 101


@dataclass(frozen=True)
class FullClassScore(ClassScore):
    ap_50_95: float | None  # None without a truth
    precision_curve: list[float]  # at the recalls 0, 0.01, ..., 1
    best_thresh: float | None  # with the highest F1; None if nothing is found at any
    best_f1: float


@dataclass(frozen=True)
class FullEvaluation(Evaluation):
    classes: list[FullClassScore]  # type: ignore[assignment]
    map_50_95: float
    confusion: list[Cell]
    sizes: list[SizeScore]
    best_thresh: float | None
    best_f1: float


class FullTally:
    def __init__(self, names: Sequence[str], iou_thresh: float, thresh: float) -> None:
        self._iou_thresh, self._thresh = iou_thresh, thresh
        self.darknets = Tally(names, iou_thresh)
        self._coco, self._confusion = CocoTally(len(names)), Confusion()

    def add(
        self,
        detections: Floats,
        truths: Floats,
        size: tuple[int, int],
        ignored: Floats | None = None,
    ) -> list[Pair]:
        """As `Tally.add`, for a picture of that size. Returns what the confusion matrix counts."""
        self.darknets.add(detections, truths, ignored)
        detections = np.asarray(detections, np.float64).reshape(-1, 6)
        detections = detections[np.argsort(-detections[:, 1], kind="stable")]
        truths = np.asarray(truths, np.float64).reshape(-1, 5)
        ignored = np.empty((0, 6)) if ignored is None else ignored
        # COCO knows no difficult objects, so they count as crowds.
        self._coco.add(detections, truths, ignored[:, :5], size[0] * size[1])
        confident = detections[detections[:, 1] > self._thresh]
        pairs = pair_up(confident, truths, ignored, self._iou_thresh)
        self._confusion.add(pairs)
        return pairs

    def result(self, points: int) -> FullEvaluation:
        plain = self.darknets.result(self._thresh, points)
        averages, (every_size, *sizes) = self._coco.result()
        overall, sweeps = self.darknets.sweeps()
        curves = self.darknets.precision_curves(_CURVE_POINTS)
        classes = [
            FullClassScore(
                **vars(row),
                ap_50_95=average,
                precision_curve=curve.round(4).tolist(),
                best_thresh=sweep.best_thresh,
                best_f1=sweep.best_f1,
            )
            for row, average, curve, sweep in zip(
                plain.classes, averages, curves, sweeps, strict=True
            )
        ]
        figures = {key: value for key, value in vars(plain).items() if key != "classes"}
        return FullEvaluation(
            **figures,
            classes=classes,
            map_50_95=every_size["ap_50_95"] or 0.0,
            confusion=self._confusion.result(),
            sizes=sizes,
            best_thresh=overall.best_thresh,
            best_f1=overall.best_f1,
        )

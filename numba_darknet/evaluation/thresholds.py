"""Precision, recall and F1 at each confidence threshold, and the threshold with the best F1."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from numba_darknet.postprocess.overlap import Floats

THRESHOLDS = np.arange(1, 100) / 100  # each is exactly the number that `--thresh 0.NN` gives


@dataclass(frozen=True)
class Sweep:
    """The true and false positives above each of the `THRESHOLDS`."""

    tp: NDArray[np.intp]
    fp: NDArray[np.intp]
    truths: int

    @classmethod
    def of(cls, confidences: Floats, hits: NDArray[np.bool_], truths: int) -> Self:
        def above(values: Floats) -> NDArray[np.intp]:
            return len(values) - np.searchsorted(np.sort(values), THRESHOLDS, side="right")

        return cls(above(confidences[hits]), above(confidences[~hits]), truths)

    @property
    def precision(self) -> Floats:
        precision: Floats = self.tp / np.maximum(self.tp + self.fp, 1)
        return precision

    @property
    def recall(self) -> Floats:
        return self.tp / max(self.truths, 1)

    @property
    def f1(self) -> Floats:
        f1: Floats = 2 * self.tp / np.maximum(self.tp + self.fp + self.truths, 1)
        return f1

    @property
    def best(self) -> int | None:
        """The index of the highest F1, or None if nothing is found at any threshold.

        Of equally good thresholds it is the middle one, which leaves room on both sides.
        """
        f1 = self.f1
        tied = np.flatnonzero(f1 == f1.max())
        return int(tied[len(tied) // 2]) if f1.any() else None

    @property
    def best_thresh(self) -> float | None:
        return None if self.best is None else float(THRESHOLDS[self.best])

    @property
    def best_f1(self) -> float:
        return float(self.f1.max())

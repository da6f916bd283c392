"""[Gaussian_yolo]: as [yolo], with an uncertainty after each of a box's four numbers."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from numba_darknet.graph.emitter import Emitter
from numba_darknet.graph.head import Candidates
from numba_darknet.graph.layer import Shape
from numba_darknet.graph.options import Choice
from numba_darknet.layers.parts import yolo_loss
from numba_darknet.layers.parts.anchored import H, W, X, Y
from numba_darknet.layers.parts.masked import Masked


@dataclass(frozen=True, kw_only=True)
class GaussianYolo(Masked):
    uc_normalizer: float = 1.0
    yolo_point: Annotated[str, Choice(("center",))] = "center"

    UNCERTAINTIES = 4

    def emit_forward(self, e: Emitter) -> None:
        entry = np.arange(self.entries)
        scale = np.where(np.isin(entry, (2 * X, 2 * Y)), self.scale_x_y, 1.0)
        self.emit_squashing(e, ~np.isin(entry, (2 * W, 2 * H)), scale)

    def loss(self, e: Emitter) -> yolo_loss.Loss:
        return replace(super().loss(e), gaussian=True, uncertainty_weight=self.uc_normalizer)

    def decode(self, output: NDArray[np.float32], thresh: float, network: Shape) -> Candidates:
        found = self.survivors(output, thresh, least_objectness=thresh)
        numbers, uncertainties = found.raw_boxes[:, ::2], found.raw_boxes[:, 1::2]
        with np.errstate(over="ignore"):
            numbers[:, W:] = np.exp(numbers[:, W:])
            boxes = self.boxes(found.places, numbers, output.shape[1:], (network.w, network.h))
        scores = found.scores * (1 - uncertainties.mean(axis=1))
        kept = scores > thresh
        return Candidates(boxes[kept], scores[kept], found.class_ids[kept])

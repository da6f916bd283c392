"""From the outputs of a network's heads to the objects in a picture."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from numba_darknet.data.resize import Size, undo_letterbox
from numba_darknet.errors import Place
from numba_darknet.graph.graph import Graph
from numba_darknet.postprocess.nms import suppress
from numba_darknet.postprocess.results import Detection, corners


def require_detector(graph: Graph) -> int:
    """The number of its classes."""
    if classes := graph.classes:
        return classes
    raise Place(graph.path).error(
        "this network has no detection head, such as [yolo] or [region], so it cannot detect.",
        "Give a detector's cfg. For a classifier, use nd classify, or classify() in Python.",
    )


class Reading(NamedTuple):
    """How to read a detector's outputs."""

    graph: Graph
    names: Sequence[str]
    thresh: float
    nms: float
    letterbox: bool
    weights: Place | None = None  # their file, which is to blame for outputs that are NaN

    def detections(self, outputs: Sequence[NDArray[np.float32]], size: Size) -> list[Detection]:
        """Best first. `outputs` has each head's values for one picture of that `size`."""
        heads, shape = self.graph.heads, self.graph.input
        found = [head.decode(y, self.thresh, shape) for head, y in zip(heads, outputs, strict=True)]
        boxes, scores, class_ids = (np.concatenate(parts) for parts in zip(*found, strict=True))
        if not np.isfinite(boxes).all():
            finite = np.isfinite(boxes).all(axis=1)
            boxes, scores, class_ids = boxes[finite], scores[finite], class_ids[finite]
        if self.weights and not len(scores) and any(np.isnan(y.min()) for y in outputs):
            raise self.weights.error(
                "with these weights the network's output is NaN, so nothing can be detected.",
                "Check that they are this cfg's. If their training diverged, use an earlier file.",
            )
        if self.letterbox:
            boxes = undo_letterbox(boxes, size, (shape.w, shape.h))
        kept = suppress(boxes, scores, class_ids, self.nms, heads[-1].distance_power())
        columns = (part[kept].tolist() for part in (class_ids, scores, boxes))
        return [
            Detection(class_id, self.names[class_id], score, tuple(box), _clipped(box, size))
            for class_id, score, box in zip(*columns, strict=True)
        ]


def _clipped(box: Sequence[float], size: Size) -> tuple[float, float, float, float]:
    left, top, right, bottom = edges = corners(box, size)
    width, height = map(float, size)
    if 0 <= left <= right <= width and 0 <= top <= bottom <= height:
        return edges
    left, top = min(max(0.0, left), width), min(max(0.0, top), height)
    return left, top, min(max(left, right), width), min(max(top, bottom), height)

"""[region]: the detection head of YOLOv2."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from numba_darknet.graph.emitter import Emitter
from numba_darknet.graph.head import Candidates, MaxBoxes
from numba_darknet.graph.layer import Shape
from numba_darknet.graph.options import Range
from numba_darknet.kernels.passes import Elementwise, Sums
from numba_darknet.kernels.tensor import Extent
from numba_darknet.layers.parts import region_loss
from numba_darknet.layers.parts.anchored import CLASSES, OBJECTNESS, Anchored
from numba_darknet.layers.softmax import Softening, soften


@dataclass(frozen=True, kw_only=True)
class Region(Anchored):
    max: MaxBoxes = 30
    coords: Annotated[int, Range(4, 4)] = 4
    softmax: bool = False
    bias_match: bool = False
    rescore: bool = False
    classfix: Annotated[int, Range(-1, 2)] = 0
    thresh: float = 0.5
    object_scale: float = 1.0
    noobject_scale: float = 1.0
    class_scale: float = 1.0
    coord_scale: float = 1.0

    HARMLESS = frozenset({"absolute", "log", "sqrt", "mask_scale"})
    UNSUPPORTED = frozenset({"tree"})

    def __post_init__(self) -> None:
        if (given := len(self.anchor_sizes())) < self.num:
            cause = f"has num={self.num}, but anchors holds only {given} pairs."
            raise self.error("anchors", cause, "Give a width and a height for each.")

    def needed_channels(self) -> tuple[int, str]:
        return self.num * self.entries, f"{self.num} anchors x ({self.classes} classes + 5)"

    def emit_forward(self, e: Emitter) -> None:
        # As in Darknet, the box's four entries stay raw in the output.
        self.emit_squashing(e, np.arange(self.entries) == OBJECTNESS, np.ones(self.entries))
        if self.softmax:
            y = e.output
            work = Softening(y, y, CLASSES, self.entries, self.classes, 1.0, flattens=False)
            e.run(Elementwise(soften, work, y.with_channels(self.num), True, 20 * self.classes))

    def emit_loss(self, e: Emitter) -> None:
        y = e.output
        loss = region_loss.Loss(
            self.grid(e, self.anchor_sizes() / np.array([y.w, y.h], np.float32)),
            e.counters,
            bias_match=self.bias_match,
            rescore=self.rescore,
            classfix=self.classfix,
            thresh=self.thresh,
            object_scale=self.object_scale,
            noobject_scale=self.noobject_scale,
            class_scale=self.class_scale,
            coord_scale=self.coord_scale,
        )
        predictions, pictures = y.with_channels(self.num), Extent(y.n, 1, 1, 1)
        e.run(Elementwise(region_loss.judge_region, loss, predictions, True, 200 + self.entries))
        e.run(Elementwise(region_loss.assign_regions, loss, pictures, True, effort=10_000))
        passes = region_loss.add_squares, region_loss.finish_region_cost
        e.run(Sums(*passes, loss.grid, y.with_channels(1), count=1, scalar=True, effort=2 * y.c))

    def decode(self, output: NDArray[np.float32], thresh: float, network: Shape) -> Candidates:
        # Without the softmax a class score may exceed 1, and lift an unlikely object.
        least = thresh if self.softmax else 0.0
        found = self.survivors(output, thresh, max(least, 0.5) if self.classfix == -1 else least)
        with np.errstate(over="ignore"):
            (x, y), (w, h) = 1 / (1 + np.exp(-found.raw_boxes[:2])), np.exp(found.raw_boxes[2:])
        anchor_w, anchor_h = self.anchor_sizes()[found.anchor].T
        boxes = np.stack([found.column + x, found.row + y, w * anchor_w, h * anchor_h], axis=1)
        rows, columns = output.shape[1:]
        boxes /= (columns, rows, columns, rows)
        return Candidates(boxes.astype(np.float32), found.scores, found.class_ids)

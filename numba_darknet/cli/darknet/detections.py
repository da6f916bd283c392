"""Detections as Darknet prints them."""

import math
import sys
from collections.abc import Sequence
from typing import TextIO

from numba_darknet.cli.detect_display import Pace
from numba_darknet.cli.output import printable, show_error
from numba_darknet.errors import DarknetError
from numba_darknet.inference.detection_job import Finding, Watcher
from numba_darknet.inference.predictions import Item
from numba_darknet.postprocess.results import Detection, corners


class DetectionLines(Watcher):
    """Printed without Rich, which would turn the tabs into spaces."""

    def __init__(self, with_boxes: bool, json_target: str | None) -> None:
        self.stream: TextIO = sys.stderr if json_target == "-" else sys.stdout
        self._with_boxes = with_boxes
        self._pace = Pace()

    def found(self, finding: Finding) -> None:
        lines = self._frame_lines(finding) if finding.frame else self._picture_lines(finding)
        print(printable("\n".join(lines)), file=self.stream, flush=True)

    def footage_done(self, item: Item, seconds: float) -> None:
        if self._pace.frames:
            print("input video stream closed. ", file=self.stream)
        self._pace = Pace()

    def failed(self, error: DarknetError) -> None:
        show_error(error)

    def _picture_lines(self, finding: Finding) -> list[str]:
        lines = [f"{finding.item.name}: Predicted in {1000 * finding.seconds:f} milli-seconds."]
        for classes in _boxes_from_the_left(finding.detections):
            left, top, right, bottom = corners(classes[0].box, finding.size)
            box = self._box(left, top, right - left, bottom - top)
            lines += [f"{_share(one)}{box}" for one in classes]
        return lines

    def _frame_lines(self, finding: Finding) -> list[str]:
        self._pace.tick(finding.seconds)
        lines, (width, height) = ["Objects:", ""], finding.size
        for classes in _boxes_from_the_left(finding.detections):
            left, top, right, bottom = corners(classes[0].box, finding.size)
            size = min(right - left, width), min(bottom - top, height)
            box = self._box(int(max(left, 0)), int(max(top, 0)), *size)
            lines.append(", ".join(f"{_share(one)} " for one in classes) + box)
        return [*lines, "", f"FPS:{self._pace.lately:.1f} \t AVG_FPS:{self._pace.overall:.1f}"]

    def _box(self, *values: float) -> str:
        if not self._with_boxes:
            return ""
        # C rounds halves away from zero.
        left, top, width, height = (math.copysign(int(abs(one) + 0.5), one) for one in values)
        return (
            f"\t(left_x: {left:4.0f}   top_y: {top:4.0f}   "
            f"width: {width:4.0f}   height: {height:4.0f})"
        )


def _boxes_from_the_left(best_first: Sequence[Detection]) -> list[list[Detection]]:
    """For each box its best class, and then the others by number."""
    boxes: dict[tuple[float, ...], list[Detection]] = {}
    for one in best_first:
        boxes.setdefault(one.box, []).append(one)
    return [
        [best, *sorted(others, key=lambda one: one.class_id)]
        for best, *others in sorted(
            boxes.values(), key=lambda classes: corners(classes[0].box, (1, 1))[0]
        )
    ]


def _share(detection: Detection) -> str:
    return f"{detection.name}: {100 * detection.confidence:.0f}%"

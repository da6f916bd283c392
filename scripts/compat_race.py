"""Races a YOLO script on `compat.dnn` against the same script on OpenCV 4's `cv2.dnn`.

Usage: python scripts/compat_race.py CFG WEIGHTS PICTURE
"""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from numba_darknet.compat import dnn
from numba_darknet.model.model import read_graph
from numba_darknet.profiling.race.timing import Schedule, take_turns

TOLERANCE = 5e-3
THRESH, NMS = 0.25, 0.45


class Script:
    """A frame's way through a script, in the three usual styles."""

    def __init__(self, module: Any, cfg: str, weights: str, picture: NDArray[Any]) -> None:
        shape = read_graph(cfg).input
        self._dnn, self._picture, self._size = module, picture, (shape.w, shape.h)
        self._net = module.readNetFromDarknet(cfg, weights)
        self._heads = self._net.getUnconnectedOutLayersNames()
        self._model = module.DetectionModel(cfg, weights)
        self._model.setInputParams(1 / 255, self._size, swapRB=True)

    def rows(self) -> Any:
        self._net.setInput(self._dnn.blobFromImage(self._picture, 1 / 255, self._size, swapRB=True))
        return self._net.forward(self._heads)

    def loop(self) -> Any:
        """As tutorials write it, with a step of Python for every row."""
        frame = np.array(self._picture.shape[1::-1] * 2)
        boxes, confidences = [], []
        for rows in self.rows():
            for row in rows:
                confidence = row[5 + np.argmax(row[5:])]
                if confidence > THRESH:
                    x, y, w, h = row[:4] * frame
                    boxes.append([int(x - w / 2), int(y - h / 2), int(w), int(h)])
                    confidences.append(float(confidence))
        return self._dnn.NMSBoxes(boxes, confidences, THRESH, NMS)

    def detect(self) -> Any:
        return self._model.detect(self._picture, THRESH, NMS)


STYLES: dict[str, Callable[[Script], object]] = {
    "blobFromImage, forward": Script.rows,
    "the same, a loop over the rows, NMSBoxes": Script.loop,
    "DetectionModel.detect": Script.detect,
}


def check(ours: Script, theirs: Script) -> None:
    worst = np.abs(np.vstack(ours.rows()) - np.vstack(theirs.rows())).max()
    print(f"largest difference between the rows: {worst:.1e}")
    same_boxes = np.array_equal(ours.loop(), theirs.loop())
    same_classes = np.array_equal(ours.detect()[0], theirs.detect()[0])
    if not (worst <= TOLERANCE and same_boxes and same_classes):
        raise SystemExit("The results differ, so nothing is timed.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in "cfg", "weights", "picture":
        parser.add_argument(name)
    files = parser.parse_args()
    if not hasattr(cv2.dnn, "readNetFromDarknet"):
        parser.error(f"OpenCV {cv2.__version__} cannot read Darknet's files; version 4 can")
    picture = cv2.imread(files.picture)
    ours, theirs = (Script(module, files.cfg, files.weights, picture) for module in (dnn, cv2.dnn))
    check(ours, theirs)
    for title, style in STYLES.items():
        heat = take_turns({"us": partial(style, ours), "cv": partial(style, theirs)}, Schedule())
        mine, other = heat.timings["us"].median_ms, heat.timings["cv"].median_ms
        print(
            f"{title}: {mine:.2f} ms, OpenCV {cv2.__version__} {other:.2f} ms: "
            f"{other / mine:.1f} times as fast"
        )


if __name__ == "__main__":
    main()

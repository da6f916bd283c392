"""How much boxes overlap. Boxes are rows of centre x, centre y, width and height."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]


def edges(boxes: Floats) -> Floats:
    """The rows left, top, right, bottom and area, with a column per box."""
    x, y, w, h = np.asarray(boxes, dtype=np.float64).reshape(-1, 4).T
    with np.errstate(all="ignore"):  # an untrained net can predict infinite sizes
        return np.array([x - w / 2, y - h / 2, x + w / 2, y + h / 2, w * h])


def iou(a: Floats, b: Floats) -> Floats:
    """The IoU of `edges` that broadcast against each other; 0 where it is undefined."""
    with np.errstate(all="ignore"):
        shared = _shared_area(a, b)
        ratio: Floats = np.fmax(shared / (a[4] + b[4] - shared), 0)
    return ratio


def share_inside(a: Floats, b: Floats) -> Floats:
    """How much of `a` lies in `b`."""
    with np.errstate(all="ignore"):
        ratio: Floats = np.fmax(_shared_area(a, b) / a[4], 0)
    return ratio


def _shared_area(a: Floats, b: Floats) -> Floats:
    width = np.maximum(np.minimum(a[2], b[2]) - np.maximum(a[0], b[0]), 0)
    height = np.maximum(np.minimum(a[3], b[3]) - np.maximum(a[1], b[1]), 0)
    area: Floats = width * height
    return area

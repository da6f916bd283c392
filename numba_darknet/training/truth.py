"""Checking a batch's truth, and laying it out as the losses read it."""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
from numpy.typing import ArrayLike, NDArray

from numba_darknet.errors import Place
from numba_darknet.formats.tree import read_class_map
from numba_darknet.graph.emitter import BOX_FLOATS
from numba_darknet.graph.graph import Graph
from numba_darknet.graph.head import Head
from numba_darknet.inference.arguments import real_array
from numba_darknet.layers.heads.anchored import Anchored
from numba_darknet.layers.heads.region import Region
from numba_darknet.layers.heads.region_loss import NOWHERE

Truths = ArrayLike | Sequence[ArrayLike]

_ROUNDING = 1e-4
_LARGEST_SIDE = 1.5  # as in a label file


class FlatTruth:
    """A number for each output of each row."""

    def __init__(self, rows: int, size: int) -> None:
        self._rows, self._size = rows, size

    def packed(self, truth: Truths, mini_batches: int) -> list[NDArray[np.float32]]:
        rows, place = mini_batches * self._rows, Place("truth")
        values = real_array("truth", truth)  # type: ignore[arg-type]
        if len(values) != rows or values.size != rows * self._size:
            given = f"{rows} rows of {self._size}"
            cause = f"its shape is {values.shape}, but the network gives {given}."
            raise place.error(cause, "Give one value for each output.")
        if not np.isfinite(values).all():
            raise place.error("it holds NaN or infinity.", "Give finite numbers.")
        return list(values.reshape(mini_batches, -1))


class BoxTruth:
    """Any number of boxes for each picture. Rows of zeros may pad them."""

    def __init__(self, graph: Graph) -> None:
        self._rows, self._labels = graph.net.rows, label_count(graph)
        self._may_be_nowhere = all(isinstance(head, Region) and head.tree for head in graph.heads)
        centre, side = 1 + _ROUNDING, _LARGEST_SIDE
        self._lowest = np.array([0, -_ROUNDING, -_ROUNDING, 0, 0], np.float32)
        self._highest = np.array([self._labels - 1, centre, centre, side, side], np.float32)

    def packed(self, truth: Truths, mini_batches: int) -> list[NDArray[np.float32]]:
        rows = mini_batches * self._rows
        fix = f"Give {rows} arrays of shape (k, 5), with rows of class, x, y, w, h."
        if not isinstance(truth, Sequence | np.ndarray) or len(truth) != rows:
            raise Place("truth").error("it does not have one entry for each picture.", fix)
        pictures = [real_array(f"truth[{index}]", entry) for index, entry in enumerate(truth)]
        for index, boxes in enumerate(pictures):
            if boxes.size and boxes.shape[1:] != (BOX_FLOATS,):
                raise Place(f"truth[{index}]").error(f"its shape is {boxes.shape}.", fix)
        return [self._mini_batch(pictures, first) for first in range(0, rows, self._rows)]

    def _mini_batch(self, pictures: list[NDArray[np.float32]], first: int) -> NDArray[np.float32]:
        own = pictures[first : first + self._rows]
        starts = list(accumulate((boxes.size // BOX_FLOATS for boxes in own), initial=0))
        packed = np.concatenate([starts, *own], axis=None, dtype=np.float32)
        boxes = packed[len(starts) :].reshape(-1, BOX_FLOATS)
        sound = (boxes >= self._lowest) & (boxes <= self._highest)
        sound[:, 0] &= boxes[:, 0] == np.floor(boxes[:, 0])
        sound[:, 3:] &= boxes[:, 3:] > 0
        if not sound.all():
            for row in np.flatnonzero(~sound.all(axis=1) & boxes.any(axis=1)):
                picture = int(np.searchsorted(starts, row, side="right")) - 1
                place = Place(f"truth[{first + picture}][{row - starts[picture]}]")
                self._judge(boxes[row], place)
        return packed

    def _judge(self, box: NDArray[np.float32], place: Place) -> None:
        label, x, y, w, h = box.tolist()
        fractions = "Give the centre and size as fractions of the picture, from 0 to 1."
        if not np.isfinite(box).all():
            raise place.error("it holds NaN or infinity.", "Give finite numbers.")
        if not (label.is_integer() and 0 <= label < self._labels):
            raise place.error(
                f"class {label:g} is not one of 0 to {self._labels - 1}.",
                "Give the class first, counted from 0, or correct classes in the cfg.",
            )
        if self._may_be_nowhere and min(x, y) > NOWHERE:
            return
        if min(w, h) < 0:
            raise place.error("the box has a negative width or height.", fractions)
        if max(x, y, w, h) > _LARGEST_SIDE:
            cause = f"{x:g} {y:g} {w:g} {h:g} seem to be pixel coordinates or percentages."
            raise place.error(cause, fractions)
        if (box < self._lowest).any() or (box > self._highest).any():
            raise place.error(f"the centre ({x:g}, {y:g}) lies outside the picture.", fractions)
        place.warn("a box of zero width or height is skipped.")


def label_count(graph: Graph) -> int:
    """How many classes a detector's boxes may name. With `map`, that is the map's length."""

    def labels(head: Head) -> int:
        if isinstance(head, Anchored) and head.map:
            return len(read_class_map(head.file("map"), head.classes))
        return head.classes

    return min(map(labels, graph.heads))

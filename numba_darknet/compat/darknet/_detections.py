"""Arrays of DETECTION, their suppression, and the lists that scripts make of them."""

import ctypes
from collections.abc import Iterable, Sequence
from ctypes import POINTER, Structure, c_float, c_int
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from numba_darknet.compat._rows import Array, suppress_in_place
from numba_darknet.errors import Place
from numba_darknet.inference.arguments import fraction, whole_number
from numba_darknet.layers.heads.anchored import CLASSES, OBJECTNESS
from numba_darknet.postprocess.nms import ANY_OVERLAP, suppress

Box = tuple[float, float, float, float]
Listed = TypeVar("Listed", bound=Sequence[Any])

FloatPtr, IntPtr = POINTER(c_float), POINTER(c_int)


class BOX(Structure):
    """A centre and a size."""

    _fields_ = (("x", c_float), ("y", c_float), ("w", c_float), ("h", c_float))


class DETECTION(Structure):
    """One prediction. `prob[i]` is the confidence of class i, or 0 if it is below the threshold.

    The fields of masks, uncertainties and Darknet's tracker stay zero.
    """

    _fields_ = (
        ("bbox", BOX),
        ("classes", c_int),
        ("best_class_idx", c_int),
        ("prob", FloatPtr),
        ("mask", FloatPtr),
        ("objectness", c_float),
        ("sort_class", c_int),
        ("uc", FloatPtr),
        ("points", c_int),
        ("embeddings", FloatPtr),
        ("embedding_size", c_int),
        ("sim", c_float),
        ("track_id", c_int),
    )


DETECTIONPtr = POINTER(DETECTION)


class DETNUMPAIR(Structure):
    """One picture's detections: `num` and `dets`."""

    _fields_ = (("num", c_int), ("_first", DETECTIONPtr))

    def __init__(self, num: int = 0, dets: Any = None) -> None:
        super().__init__(num, dets)
        self.dets = dets  # a field would hand out a bare pointer, whose size nobody could check


DETNUMPAIRPtr = POINTER(DETNUMPAIR)


# DETECTION again, so that whole arrays are read and written without a loop in Python.
_FORMATS = {"bbox": "4f4", "classes": "i4", "best_class_idx": "i4", "prob": "P", "objectness": "f4"}
_FIELDS = np.dtype(
    {
        "names": list(_FORMATS),
        "formats": list(_FORMATS.values()),
        "offsets": [getattr(DETECTION, name).offset for name in _FORMATS],
        "itemsize": ctypes.sizeof(DETECTION),
    }
)


def detections_of(rows: Array) -> "ctypes.Array[DETECTION]":
    """From rows of a box, the objectness and the classes' confidences."""
    detections = (DETECTION * len(rows))()
    confidences = np.ascontiguousarray(rows[:, CLASSES:])
    table = _table(detections)
    table["bbox"], table["objectness"] = rows[:, :OBJECTNESS], rows[:, OBJECTNESS]
    table["classes"] = confidences.shape[1]
    table["best_class_idx"] = np.where(confidences.any(axis=1), confidences.argmax(axis=1), -1)
    table["prob"] = confidences.ctypes.data + confidences.strides[0] * np.arange(len(rows))
    vars(detections)["confidences"] = confidences  # what `prob` points into
    return detections


def do_nms_sort(dets: Any, num: int, classes: int, nms: float) -> None:
    """For each class apart, zeroes `prob` where a better box overlaps by more than `nms`."""
    table, confidences = _views(dets, num, classes)
    suppress_in_place(table["bbox"], confidences, fraction("nms", nms))


def do_nms_obj(dets: Any, num: int, classes: int, nms: float) -> None:
    """Sorts by objectness, and zeroes a box that a likelier one of any class overlaps too much."""
    table, confidences = _views(dets, num, classes)
    order = np.argsort(-table["objectness"], kind="stable")
    for field in "bbox", "objectness", "best_class_idx":
        table[field] = table[field][order]
    dets.confidences[:num] = dets.confidences[order]
    one_class, beaten = np.zeros(num, np.intp), np.ones(num, bool)
    kept = suppress(table["bbox"], table["objectness"], one_class, fraction("nms", nms), None)
    beaten[kept] = False
    table["objectness"][beaten] = confidences[beaten] = 0


def remove_negatives(
    detections: Any, class_names: Sequence[Any], num: int
) -> list[tuple[Any, float, Box]]:
    """`(name, confidence, (x, y, w, h))` for each box and class whose confidence is not zero."""
    table, confidences = _views(detections, num, len(class_names))
    row, class_id = np.nonzero(confidences > 0)
    return _listed(class_names, class_id, confidences[row, class_id], table["bbox"][row])


def remove_negatives_faster(
    detections: Any, class_names: Sequence[Any], num: int
) -> list[tuple[Any, float, Box]]:
    """As `remove_negatives`, but each box only with its best class that is not suppressed."""
    table, confidences = _views(detections, num, len(class_names))
    row = np.flatnonzero(confidences.any(axis=1))
    class_id = confidences[row].argmax(axis=1)
    return _listed(class_names, class_id, confidences[row, class_id], table["bbox"][row])


def non_max_suppression_fast(detections: Sequence[Listed], overlap_thresh: float) -> list[Listed]:
    """Drops each box of which a lower one covers more than that share. Lowest first.

    A detection ends with its `(x, y, w, h)` in pixels, and both edges count as inside it.
    As in darknet.py, classes and confidences play no part.
    """
    thresh = max(fraction("overlap_thresh", overlap_thresh), ANY_OVERLAP)
    latest_first = list(detections)[::-1]  # of two that end on one row, the later wins
    boxes = np.array([one[-1] for one in latest_first], np.float64).reshape(len(latest_first), 4)
    bottoms, one_class = boxes[:, 1] + boxes[:, 3] / 2, np.zeros(len(boxes), np.intp)
    boxes[:, 2:] += 1
    return [
        latest_first[i] for i in suppress(boxes, bottoms, one_class, thresh, None, by_cover=True)
    ]


def decode_detection(detections: Iterable[tuple[Any, float, Box]]) -> list[tuple[str, str, Box]]:
    """Turns each confidence into text: a percentage with up to two decimals."""
    return [(str(name), str(round(100 * score, 2)), box) for name, score, box in detections]


def free_detections(dets: Any, num: int) -> None:
    """Python frees them with the last reference, so freed detections are still safe to read."""


def free_batch_detections(batch: Any, num: int) -> None:
    """As `free_detections`, for the result of `network_predict_batch`."""


def free_ptrs(pointers: Any, num: int) -> None:
    """As `free_detections`, for an array of pointers."""


def _listed(
    names: Sequence[Any], class_ids: NDArray[np.intp], scores: Array, boxes: Array
) -> list[tuple[Any, float, Box]]:
    columns = class_ids.tolist(), scores.tolist(), boxes.tolist()
    return [(names[i], score, tuple(box)) for i, score, box in zip(*columns, strict=True)]


def _table(dets: Any) -> NDArray[Any]:
    return np.frombuffer(dets, _FIELDS)


def _views(dets: Any, num: int, classes: int) -> tuple[NDArray[Any], Array]:
    if not hasattr(dets, "confidences"):
        raise Place("dets").error(
            f"a {type(dets).__name__} will not do.", "Give what get_network_boxes has returned."
        )
    count, known = dets.confidences.shape
    num, classes = whole_number("num", num, 0, count), whole_number("classes", classes, 1, known)
    return _table(dets)[:num], dets.confidences[:num, :classes]

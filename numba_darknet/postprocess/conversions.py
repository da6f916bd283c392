"""Detections in the forms that other libraries take."""

from collections.abc import Iterable
from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from numba_darknet.errors import Place
from numba_darknet.postprocess.results import Detection, detection_list

NO_TRACK = -1


class DetectionArrays(NamedTuple):
    """The fields of `Detection`, with a row for each."""

    class_id: NDArray[np.int64]
    name: NDArray[np.str_]
    confidence: NDArray[np.float32]
    box: NDArray[np.float32]
    xyxy: NDArray[np.float32]
    track_id: NDArray[np.int64]


def to_numpy(detections: Iterable[Detection]) -> DetectionArrays:
    """An array for each field of `Detection`, under its name. A missing `track_id` is -1."""
    found = detection_list(detections)
    return DetectionArrays(
        np.array([one.class_id for one in found], np.int64),
        np.array([one.name for one in found], np.str_),
        np.array([one.confidence for one in found], np.float32),
        np.array([one.box for one in found], np.float32).reshape(-1, 4),
        np.array([one.xyxy for one in found], np.float32).reshape(-1, 4),
        np.array([NO_TRACK if one.track_id is None else one.track_id for one in found], np.int64),
    )


def to_pandas(detections: Iterable[Detection]) -> Any:
    """A `pandas.DataFrame` with a row for each detection. Its corners are in pixels."""
    pandas, arrays = _library("pandas"), to_numpy(detections)
    corners = zip(("left", "top", "right", "bottom"), arrays.xyxy.T, strict=True)
    return pandas.DataFrame(
        {
            "class_id": arrays.class_id,
            "name": arrays.name,
            "confidence": arrays.confidence,
            **dict(corners),
            "track_id": pandas.arrays.IntegerArray(arrays.track_id, arrays.track_id == NO_TRACK),
        }
    )


def to_supervision(detections: Iterable[Detection]) -> Any:
    """A `supervision.Detections`, with the names in `data["class_name"]`."""
    supervision, arrays = _library("supervision"), to_numpy(detections)
    # An empty frame has ids too, since supervision's counters and trails ask every frame for them.
    is_tracked = not len(arrays.track_id) or (arrays.track_id != NO_TRACK).any()
    return supervision.Detections(
        xyxy=arrays.xyxy,
        confidence=arrays.confidence,
        class_id=arrays.class_id,
        tracker_id=arrays.track_id if is_tracked else None,
        data={"class_name": arrays.name},
    )


def _library(name: str) -> ModuleType:
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        if error.name != name:
            raise
        raise Place(f"to_{name}").error(f"it needs {name}.", f"Run: pip install {name}") from None

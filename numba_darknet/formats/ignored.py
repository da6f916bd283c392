"""Boxes of validation pictures in which a detection is neither right nor wrong.

A difficult box excuses a detection of that object. A crowd excuses any detection of its class
within it. Both are rows of class, x, y, w, h, and then 0 for a difficult box or 1 for a crowd.
"""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from numba_darknet.errors import Place
from numba_darknet.formats.datafile import DataFile
from numba_darknet.formats.files import find_file, plain_path
from numba_darknet.formats.json_input import load_json
from numba_darknet.formats.labels import label_path, read_labels
from numba_darknet.formats.lists import scan_list

DIFFICULT, CROWD = 0, 1
_VERSION = 1
_WHAT = "a file of crowds"

Boxes = NDArray[np.float32]


def read_ignored(data: DataFile, classes: int, pictures: Sequence[Path]) -> list[Boxes] | None:
    """For each picture of the validation list."""
    if data.difficult is None and data.crowds is None:
        return None
    none = np.empty((0, 5), np.float32)
    count = len(pictures)
    difficult = _read_difficult(data, classes, count) if data.difficult else [none] * count
    crowds = _read_crowds(data.require("crowds"), classes) if data.crowds else {}
    return [
        np.vstack(
            [
                np.insert(boxes, 5, DIFFICULT, axis=1),
                np.insert(crowds.get(os.path.realpath(picture), none), 5, CROWD, axis=1),
            ]
        )
        for picture, boxes in zip(pictures, difficult, strict=True)
    ]


def crowds_text(crowds: Mapping[str, Boxes]) -> str:
    """`crowds` has rows of class, x, y, w, h by the picture's path from the file's folder."""
    pictures = {path: boxes.astype(float).round(6).tolist() for path, boxes in crowds.items()}
    return json.dumps({"version": _VERSION, "pictures": pictures})


def _read_difficult(data: DataFile, classes: int, count: int) -> list[Boxes]:
    # Only the label files of this list matter, so its pictures need not exist.
    pictures, _ = scan_list(data.require("difficult"), data.path.parent)
    place = data.place("difficult")
    if len(pictures) != count:
        raise place.error(
            f"this list has {len(pictures)} lines, but the validation list has {count}.",
            "Give both a line for each picture, in the same order.",
        )
    paths = (str(label_path(picture)) for picture in pictures)
    folders = data.require("difficult").parent, data.path.parent
    return [read_labels(find_file(path, place, *folders), classes) for path in paths]


def _read_crowds(path: Path, classes: int) -> dict[str, Boxes]:
    """By the picture's real path."""
    content = load_json(path, _WHAT)
    if not isinstance(content, dict) or content.get("version") != _VERSION:
        fix = "Run nd new again or, if a later release wrote it, upgrade numba-darknet."
        raise Place(path).error(f"this is not {_WHAT} of version {_VERSION}.", fix)
    fault = Place(path).error(
        f"its pictures do not all have rows of a class below {classes}, x, y, w and h.",
        "Correct it, or run nd new again.",
    )
    try:
        crowds = {
            os.path.realpath(path.parent / plain_path(name)): np.array(rows, np.float32)
            for name, rows in content["pictures"].items()
            if rows
        }
    except (KeyError, AttributeError, TypeError, ValueError, OverflowError):
        raise fault from None
    for boxes in crowds.values():
        if boxes.shape[1:] != (5,) or not np.isin(boxes[:, 0], range(classes)).all():
            raise fault
    return crowds

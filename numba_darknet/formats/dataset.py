"""A picture list together with its labels."""

from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from numba_darknet.errors import DarknetError, Place, collecting, raise_all
from numba_darknet.formats.files import StrPath, exists, open_input
from numba_darknet.formats.labels import collect_labels, label_path, misread_boxes
from numba_darknet.formats.lists import scan_list
from numba_darknet.formats.text import Doubts

_HEAD_BYTES = 1 << 14
_OTHER_FORMATS = (".xml", b"<object", "Pascal VOC"), (".json", b'"coordinates"', "Create ML")


@dataclass(frozen=True, eq=False)
class Sample:
    picture: Path
    boxes: NDArray[np.float32]  # rows of class, x, y, w, h


def read_dataset(list_path: StrPath, classes: int, *also_in: Path) -> list[Sample]:
    """A sample per line of the list. All faults are reported together; no picture is decoded."""
    faults: list[DarknetError] = []
    samples = collect_dataset(Path(list_path), classes, faults, *also_in)
    raise_all(faults)
    return samples


def collect_dataset(
    list_path: Path, classes: int, faults: list[DarknetError], *also_in: Path
) -> list[Sample]:
    """The pictures that exist, with their good boxes; what is wrong is added to `faults`."""
    pictures, missing = scan_list(list_path, *also_in)
    own: list[DarknetError] = [missing] if missing else []
    doubts = Doubts()
    samples: dict[Path, Sample] = {}
    for picture in dict.fromkeys(pictures):
        if missing and not exists(picture):
            continue
        labels = label_path(picture)
        if exists(labels):
            boxes = collect_labels(labels, classes, own, doubts)
        else:
            boxes = np.empty((0, 5), np.float32)
            own += _unconverted(picture)
            doubts.add("missing", Place(labels), "no such label file; taken as having no objects.")
        samples[picture] = Sample(picture, boxes)
    if cause := misread_boxes(doubts, sum(len(sample.boxes) for sample in samples.values())):
        fix = "Write class x_centre y_centre width height. If they are so, clip the boxes."
        own.append(Place(list_path).error(cause, fix))
    if own or any(len(sample.boxes) for sample in samples.values()):
        doubts.report()
    else:
        own.append(
            Place(list_path).error(
                f"none of its {len(pictures)} pictures has a box: the labels are missing or empty.",
                f"Put a label file beside each picture, like {label_path(pictures[0])}, "
                "or in a labels/ folder that mirrors images/.",
            )
        )
    with collecting(faults):
        raise_all(own)  # as one, so that a flood of them cannot hide faults of other kinds
    return [samples[picture] for picture in pictures if picture in samples]


def _unconverted(picture: Path) -> list[DarknetError]:
    """A picture that is labelled in another format must not pass for one without objects."""
    folders = picture.parent, *(picture.parent.parent / n for n in ("Annotations", "annotations"))
    fix = "Convert them with nd new, or add an empty .txt file if the picture has no objects."
    for folder, (suffix, sign, format) in product(folders, _OTHER_FORMATS):
        path = folder / f"{picture.stem}{suffix}"
        with suppress(DarknetError):
            if exists(path) and sign in _head(path):
                cause = f"these labels are {format}'s, and {picture.name} has no .txt file."
                return [Place(path).error(cause, fix)]
    return []


def _head(path: Path) -> bytes:
    with open_input(path, "a file of labels") as (file, _):
        return file.read(_HEAD_BYTES)

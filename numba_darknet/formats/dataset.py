"""A picture list together with its labels."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from numba_darknet.errors import DarknetError, Place, collecting, raise_all
from numba_darknet.formats.files import StrPath, exists
from numba_darknet.formats.labels import collect_labels, label_path
from numba_darknet.formats.lists import scan_list
from numba_darknet.formats.text import Doubts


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
            doubts.add("missing", Place(labels), "no such label file; taken as having no objects.")
        samples[picture] = Sample(picture, boxes)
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

"""What every importer gives: pictures with their boxes, and the names of the classes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from numba_darknet.formats.dataset import Sample

Boxes = NDArray[np.float32]  # rows of class, x, y, w, h


def as_boxes(rows: Iterable[Sequence[float]] = ()) -> Boxes:
    return np.array(list(rows), np.float32).reshape(-1, 5)


@dataclass(frozen=True, eq=False)
class Labelled(Sample):
    size: tuple[int, int]
    labels: Path  # the file that they come from
    difficult: Boxes = field(default_factory=as_boxes)  # neither right nor wrong to find
    crowds: Boxes = field(default_factory=as_boxes)  # nor is anything within these
    part: str | None = None  # train, valid or test, if the labels say so
    converted: bool = True  # False if training finds these labels where the picture is

    def renumbered(self, numbers: NDArray[np.float32]) -> "Labelled":
        """`numbers` has the new number of each class."""
        old = self.boxes, self.difficult, self.crowds
        new = [np.column_stack([numbers[b[:, 0].astype(int)], b[:, 1:]]) for b in old]
        if all(map(np.array_equal, old, new)):
            return self
        return replace(self, boxes=new[0], difficult=new[1], crowds=new[2], converted=True)


@dataclass(frozen=True)
class Collection:
    names: list[str]
    pictures: list[Labelled]

    def used_names(self) -> list[str]:
        kinds = (b for one in self.pictures for b in (one.boxes, one.difficult, one.crowds))
        return [self.names[n] for n in sorted({int(n) for boxes in kinds for n in boxes[:, 0]})]

    def with_names(self, names: list[str]) -> "Collection":
        """Each box keeps its name, which must be among `names`."""
        if names[: len(self.names)] == self.names:
            return Collection(names, self.pictures)
        known = {name: number for number, name in reversed(list(enumerate(names)))}
        numbers = np.array([known.get(name, -1) for name in self.names], np.float32)
        return Collection(names, [one.renumbered(numbers) for one in self.pictures])


def joined(collections: Sequence[Collection]) -> Collection:
    """Classes of one name become one. The first collection keeps its numbers."""
    first, *others = collections
    known = set(first.names)
    more = dict.fromkeys(name for other in others for name in other.names if name not in known)
    names = [*first.names, *more]
    return Collection(names, [one for c in collections for one in c.with_names(names).pictures])


def same_objects(a: Labelled, b: Labelled, *, by_class: bool = True) -> bool:
    """Whether two files agree on a picture, but for rounding and the order of the boxes."""
    if a.boxes.shape != b.boxes.shape:
        return False
    slack = 0.002 + 2.5 / np.tile(a.size, 2)
    gaps = np.abs(np.sort(a.boxes, axis=0) - np.sort(b.boxes, axis=0))
    return bool((gaps <= [0 if by_class else np.inf, *slack]).all())

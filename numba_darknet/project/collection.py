"""What every importer reads from, and what it gives."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from numba_darknet.errors import DarknetError, Place
from numba_darknet.formats.dataset import Sample
from numba_darknet.formats.files import plain_path
from numba_darknet.formats.pictures import picture_size
from numba_darknet.formats.sources import PICTURE_SUFFIX
from numba_darknet.formats.spelling import folded, is_hidden_file
from numba_darknet.formats.text import Doubts, quote

PROJECT_MARK = ".nd-project"
_ASPECT_SLACK = 0.02
_LONGEST_SIDE = 2**31
_EDGE_SLACK = 1.5  # in pixels: tools disagree on whether they count from 0 or 1

Boxes = NDArray[np.float32]  # rows of class, x, y, w, h


def no_boxes() -> Boxes:
    return np.empty((0, 5), np.float32)


@dataclass(frozen=True, eq=False)
class Labelled(Sample):
    size: tuple[int, int]
    difficult: Boxes = field(default_factory=no_boxes)  # neither right nor wrong to find
    part: str | None = None  # train, valid or test, if the labels say so
    converted: bool = True  # False if training finds these labels where the picture is


@dataclass(frozen=True)
class Collection:
    names: list[str]
    pictures: list[Labelled]


class Source:
    """The files below a folder, listed once, and what was found wrong with them."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.files = files_below(folder)
        self.pictures = only_pictures(self.files)
        if not self.pictures:  # the labels' folder was given, and the pictures lie beside it
            siblings = (folder.parent / name for name in ("images", "JPEGImages"))
            self.pictures = [path for near in siblings for path in only_pictures(files_below(near))]
        self.faults: list[DarknetError] = []
        self.unreadable: list[DarknetError] = []
        self.doubts = Doubts()
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        for picture in self.pictures:
            self._by_stem[folded(picture.stem)].append(picture)

    def ending_in(self, *suffixes: str) -> list[Path]:
        return [path for path in self.files if path.suffix.lower() in suffixes]

    def pictures_named(self, name: str) -> list[Path]:
        """Whatever their folder and suffix: labels often keep the path of another machine."""
        path = plain_path(name)
        stem = path.stem if PICTURE_SUFFIX.fullmatch(path.suffix) else path.name
        return self._by_stem.get(folded(stem), [])

    def find_picture(self, name: str, labels: Path) -> Path | None:
        """Of several with that name, the one that fits its folders, or else those of `labels`."""
        candidates = self.pictures_named(name)
        if len(candidates) < 2:
            return next(iter(candidates), None)
        written, near = plain_path(name).parts[::-1], labels.with_suffix("").parts
        words = {*near, *labels.stem.replace("-", "_").split("_")}

        def fit(picture: Path) -> tuple[int, int, int]:
            tail = _common_start(picture.parts[::-1], written)
            return tail, len(words & set(picture.parts)), _common_start(picture.parts, near)

        *_, second, best = sorted(candidates, key=fit)
        if fit(second) == fit(best):
            self.faults.append(
                Place(labels).error(
                    f"{quote(name)} may be {second} or {best}.",
                    "Remove one of them, or give the labels the picture's whole path.",
                )
            )
        return best

    def size_of(self, picture: Path) -> tuple[int, int] | None:
        try:
            return picture_size(picture)
        except DarknetError as error:
            self.unreadable.append(error)
            return None

    def frame(
        self, stated: tuple[float, float], real: tuple[int, int], place: Place
    ) -> tuple[float, float]:
        """The size that a file's pixel coordinates refer to."""
        if not all(1 <= side <= _LONGEST_SIDE for side in stated):  # tools write 0 or NaN
            return real
        if abs(stated[0] * real[1] / (stated[1] * real[0]) - 1) > _ASPECT_SLACK:
            self.doubts.add(
                "size",
                place,
                f"the labels are for {stated[0]:g} x {stated[1]:g} pixels, but the upright picture "
                f"has {real[0]} x {real[1]}. Look at the boxes with nd check --sheet.",
            )
        return stated

    def relative_box(
        self, corners: Sequence[float], frame: tuple[float, float], place: Place
    ) -> tuple[float, ...] | None:
        """x, y, w, h from left, top, right, bottom in pixels; None for a box that is no use."""
        low, high, size = np.array(corners[:2]), np.array(corners[2:]), np.array(frame)
        if (high == low).any():
            self.doubts.add("empty", place, "a box of zero width or height is skipped.")
            return None
        inner_low, inner_high = np.maximum(low, 0), np.minimum(high, size)
        if not (np.isfinite(corners).all() and (inner_high > inner_low).all()):
            cause = "has a negative size" if (high < low).any() else "is not inside the picture"
            fix = f"Correct its coordinates, in pixels of {frame[0]:g} x {frame[1]:g}."
            self.faults.append(place.error(f"the box {cause}.", fix))
            return None
        if max(*(inner_low - low), *(high - inner_high)) > _EDGE_SLACK:
            message = "a box reaches over the picture's edge and is clipped."
            self.doubts.add("clipped", place, message)
        return *((inner_low + inner_high) / 2 / size), *((inner_high - inner_low) / size)


def files_below(folder: Path) -> list[Path]:
    """Sorted; without hidden files, earlier projects, and folders that links lead to twice."""
    files: list[Path] = []
    visited = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        real = os.path.realpath(parent)
        if real in visited or (PROJECT_MARK in names and Path(parent) != folder):
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not is_hidden_file(name))
        files += [Path(parent, name) for name in sorted(names) if not is_hidden_file(name)]
    return files


def only_pictures(files: Iterable[Path]) -> list[Path]:
    return [path for path in files if PICTURE_SUFFIX.fullmatch(path.suffix)]


def as_boxes(rows: Iterable[Sequence[float]]) -> Boxes:
    return np.array(list(rows), np.float32).reshape(-1, 5)


def _common_start(a: Sequence[str], b: Sequence[str]) -> int:
    return next(
        (i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b))
    )

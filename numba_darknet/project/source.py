"""The folder that a data set is read from: its files, and which picture a written name means."""

import copy
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from urllib.parse import unquote

from numba_darknet.errors import DarknetError, Place
from numba_darknet.formats.files import open_input, plain_path
from numba_darknet.formats.pictures import picture_header
from numba_darknet.formats.project_folder import PROJECT_MARK
from numba_darknet.formats.sources import PICTURE_SUFFIX, is_picture
from numba_darknet.formats.spelling import composed, folded, is_hidden_file, is_litter
from numba_darknet.formats.text import Doubts, quote

_LABEL_SUFFIXES = ".txt", ".xml", ".json"
_MASK_FOLDERS = "SegmentationClass", "SegmentationObject"  # VOC names them like its photos
_MANY_NAMESAKES = 8
_UPLOAD_PREFIX = re.compile("^[0-9a-f]{8}(-|__)")  # Label Studio's

Header = tuple[tuple[int, int], int]  # the upright size, and the EXIF orientation


@dataclass(frozen=True)
class Choices:
    """What the user has said of the labels."""

    names: list[str] | None = None
    skip_unreadable: bool = False
    exif: Literal["applied", "ignored"] | None = None
    trust_boxes: bool = False


class Source:
    """The files below a folder, listed once, and what was found wrong with them."""

    def __init__(self, folder: Path, choices: Choices) -> None:
        self.folder, self.choices = folder, choices
        self.faults: list[DarknetError] = []
        self.unreadable: list[DarknetError] = []
        self.doubts = Doubts()
        self.files = files_below(folder)
        self.pictures = only_pictures(self.files)
        if not self.pictures:  # the labels' folder was given, and the pictures lie beside it
            siblings = (folder.parent / name for name in ("images", "JPEGImages"))
            self.pictures = [path for near in siblings for path in only_pictures(files_below(near))]
        self._headers: dict[Path, Header] = {}
        self.damaged: set[Path] = set()
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        self._below: dict[Path, dict[str, list[Path]]] = {}
        for picture in self.pictures:
            self._by_stem[folded(picture.stem)].append(picture)

    def trial(self) -> "Source":
        """The same files with faults of their own, for labels that may not be used."""
        other = copy.copy(self)
        other.faults, other.unreadable, other.doubts = [], [], Doubts()
        return other

    def ending_in(self, *suffixes: str) -> list[Path]:
        return [path for path in self.files if path.suffix.lower() in suffixes]

    def pictures_named(self, name: str) -> list[Path]:
        """Whatever their folder and suffix: labels often keep the path of another machine."""
        found = (self._by_stem.get(folded(stem)) for stem in _stems_meant(name))
        return next(filter(None, found), [])

    def find_picture(self, name: str, labels: Path) -> Path | None:
        """Of several with that name, the one that fits its folders, or else those of `labels`."""
        candidates, written = self.pictures_named(name), plain_path(unquote(name))
        if len(candidates) > _MANY_NAMESAKES:
            candidates = self._narrowed(candidates, written.parent, labels.parent)
        if not written.parent.name:
            candidates = [path for path in candidates if path.parent == labels.parent] or candidates
        if len(candidates) < 2:
            return next(iter(candidates), None)
        near = labels.with_suffix("").parts
        words = {*near, *labels.stem.replace("-", "_").split("_")}

        def fit(picture: Path) -> tuple[int, ...]:
            return (
                _common_start(picture.parent.parts[::-1], written.parent.parts[::-1]),
                len(words & set(picture.parent.parts)),
                _common_start(picture.parent.parts, near),
                composed(written.name) in (composed(picture.name), composed(picture.stem)),
            )

        *_, second, best = sorted(candidates, key=fit)
        if fit(second) == fit(best):
            self.faults.append(
                Place(labels).error(
                    f"{quote(name)} may be {second} or {best}.",
                    "Remove or rename one of them, or give the labels the picture's whole path.",
                )
            )
        return best

    def _narrowed(self, namesakes: list[Path], *hints: Path) -> list[Path]:
        """Those below the rarest folder of a hint. Ranking all would take quadratic time."""
        if not (below := self._below.setdefault(namesakes[0], {})):
            for picture in namesakes:
                for folder in set(picture.parent.parts):
                    below.setdefault(folder, []).append(picture)
        for hint in hints:
            groups = (below.get(folder, []) for folder in hint.parts)
            if fewer := [group for group in groups if 0 < len(group) < len(namesakes)]:
                return min(fewer, key=len)
        return namesakes

    def lacks(self, name: str, labels: Path) -> None:
        self.unreadable.append(
            Place(labels).error(
                f"its picture {quote(name, 300)} is not below {self.folder}.",
                "Give the folder that holds both the pictures and the labels.",
            )
        )

    def header_of(self, picture: Path) -> Header | None:
        try:
            if picture not in self._headers:
                self._headers[picture] = picture_header(picture)
            return self._headers[picture]
        except DarknetError as error:
            self.skip(picture, error)
            return None

    def skip(self, picture: Path, error: DarknetError) -> None:
        self.damaged.add(picture)
        self.unreadable.append(error)


def files_below(folder: Path) -> list[Path]:
    """Sorted; without hidden folders, earlier projects, and folders that links lead to twice."""

    def refuse(error: OSError) -> None:
        if isinstance(error, PermissionError) and Path(error.filename).name != "lost+found":
            fix = "Check its permissions, or move it away."
            raise Place(error.filename).error(f"cannot be read: {error.strerror}.", fix)

    files: list[Path] = []
    visited = set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        real = os.path.realpath(parent)
        if real in visited or (PROJECT_MARK in names and Path(parent) != folder):
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not is_hidden_file(name))
        files += [Path(parent, name) for name in sorted(names) if not is_litter(name)]
    return files


def only_pictures(files: Iterable[Path]) -> list[Path]:
    return [
        path
        for path in files
        if path.suffix.lower() not in _LABEL_SUFFIXES
        and not any(folder in path.parts for folder in _MASK_FOLDERS)
        and is_picture(path)
    ]


def head_of(path: Path, size: int) -> bytes:
    """Enough of a file to tell its format by, also in UTF-16; nothing if it cannot be read."""
    with suppress(DarknetError), open_input(path, "a file of labels") as (file, _):
        return file.read(size).replace(b"\0", b"")
    return b""


def _stems_meant(name: str) -> Iterable[str]:
    """The likeliest first. Label Studio writes addresses, and renames what is uploaded."""
    for text in name, unquote(name.rpartition("?d=")[2].partition("?")[0]):
        path = plain_path(text)
        stems = [path.stem] if PICTURE_SUFFIX.fullmatch(path.suffix) else []
        for stem in *stems, path.name:
            yield stem
            yield _UPLOAD_PREFIX.sub("", stem)


def _common_start(a: Sequence[str], b: Sequence[str]) -> int:
    return next(
        (i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b))
    )

"""Darknet's labels: a text file for each picture."""

from collections.abc import Iterable
from pathlib import Path

from numba_darknet.errors import Place
from numba_darknet.formats import limits
from numba_darknet.formats.files import exists
from numba_darknet.formats.labels import collect_labels, label_path
from numba_darknet.formats.names import number_names, read_names
from numba_darknet.project.collection import Collection, Labelled, Source, no_boxes

_NAMES_FILES = ("classes.txt", "names.txt", "labels.txt", "_darknet.labels")


def count(source: Source) -> int:
    return sum(exists(labels) for labels in _label_files(source).values())


def read(source: Source, names: list[str] | None) -> Collection:
    labels = _label_files(source)
    # A folder without any label file holds something else, such as drawn results.
    labelled_folders = {picture.parent for picture, path in labels.items() if exists(path)}
    if others := [picture for picture in labels if picture.parent not in labelled_folders]:
        Place(others[0].parent).warn(
            f"{len(others)} pictures in folders without labels, such as this one, are left out."
        )
    names = names or names_in(source)
    pictures = [
        one
        for picture, path in labels.items()
        if picture.parent in labelled_folders
        and (one := read_one(source, picture, path, len(names or []) or limits.NAMES.value))
    ]
    if names is None:
        Place(source.folder).warn("no .names file is here, so classes go by their numbers.")
        names = number_names(1 + max((int(c) for p in pictures for c in p.boxes[:, 0]), default=0))
    return Collection(names, pictures)


def read_one(
    source: Source, picture: Path, labels: Path, classes: int, *, polygons: bool = False
) -> Labelled | None:
    boxes = no_boxes()
    if exists(labels):
        boxes = collect_labels(labels, classes, source.faults, source.doubts, polygons=polygons)
    else:
        message = "no such label file; taken as having no objects."
        source.doubts.add("missing", Place(labels), message)
    size = source.size_of(picture)
    return size and Labelled(picture, boxes, size, converted=labels != label_path(picture))


def names_in(source: Source) -> list[str] | None:
    """The names that the folder brings along."""
    files = source.ending_in(".names") or [p for p in source.files if p.name in _NAMES_FILES]
    versions = {tuple(read_names(path)): path for path in files}
    if len(versions) > 1:
        raise Place(source.folder).error(
            f"its files of class names differ: {_listed(versions.values())}.",
            "Choose one with --names FILE.",
        )
    return list(next(iter(versions))) if versions else None


def _label_files(source: Source) -> dict[Path, Path]:
    """Where training looks; else the only text file of that name, in whatever folder."""
    by_stem: dict[str, list[Path]] = {}
    for path in source.ending_in(".txt"):
        by_stem.setdefault(path.stem, []).append(path)
    labels = {}
    for picture in source.pictures:
        usual, others = label_path(picture), by_stem.get(picture.stem, [])
        unique = len(others) == len(source.pictures_named(picture.name)) == 1
        labels[picture] = others[0] if unique and not exists(usual) else usual
    return labels


def _listed(paths: Iterable[Path]) -> str:
    return ", ".join(map(str, paths))

"""Reading labelled pictures in whichever formats a folder has them."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from numba_darknet.errors import DarknetError, Place, raise_all, warn
from numba_darknet.formats.files import exists, missing_file
from numba_darknet.formats.labels import misread_boxes
from numba_darknet.formats.names import number_names
from numba_darknet.formats.spelling import folded
from numba_darknet.formats.text import quote
from numba_darknet.project.collection import Collection, joined, same_objects
from numba_darknet.project.importers import (
    coco,
    createml,
    cvat,
    darknet,
    label_studio,
    ultralytics,
    voc,
)
from numba_darknet.project.source import Choices, Source


class _Importer(Protocol):
    def files_in(self, source: Source) -> list[Path]: ...
    def read(self, source: Source, paths: list[Path]) -> Collection: ...


# Of two that label as many pictures, the earlier leads: the first two need no conversion.
FORMATS: dict[str, _Importer] = {
    "ultralytics": ultralytics,
    "darknet": darknet,
    "voc": voc,
    "coco": coco,
    "cvat": cvat,
    "label-studio": label_studio,
    "createml": createml,
}
_BY_SUFFIX = {".json": "coco", ".xml": "cvat", ".yaml": "ultralytics", ".yml": "ultralytics"}
_UNWRITABLE = re.compile("[\x00-\x08\x0e-\x1f\ud800-\udfff]")  # JSON and YAML can spell them
_OTHER_LABELS = ".csv", ".json", ".jsonl", ".xml", ".tfrecord", ".txt", ".zip", ".tar"
_VIDEOS = ".mp4", ".mov", ".avi", ".mkv", ".webm", ".m4v", ".mpg"


@dataclass(frozen=True)
class _Reading:
    format: str
    source: Source
    collection: Collection


def import_pictures(
    path: Path, format: str | None, choices: Choices
) -> tuple[str, Source, Collection]:
    """`path` is absolute: a folder, or one file of labels. All faults are raised together."""
    if format not in (None, *FORMATS):
        raise Place(f"--format {format}").error("unknown.", f"Use one of {', '.join(FORMATS)}.")
    if not exists(path):
        raise missing_file(path, "a folder of labelled pictures")
    source = Source(path if path.is_dir() else path.parent, choices)
    files = _files_by_format(source, path, format)
    readings = [
        _Reading(name, trial := source.trial(), FORMATS[name].read(trial, paths))
        for name, paths in files.items()
    ]
    used, collection = _combined(readings)
    format = " and ".join(reading.format for reading in used)
    _raise_faults(used, collection, path)
    if not any(len(one.boxes) for one in collection.pictures):
        raise Place(path).error(
            f"no picture here has a box in the format {format}, crowds aside.",
            "Give the folder that holds both pictures and labels, or another --format.",
        )
    for reading in used:
        reading.source.doubts.report()
    _warn_of_the_rest(source, collection, format)
    return format, source, collection


def _files_by_format(source: Source, path: Path, format: str | None) -> dict[str, list[Path]]:
    if not path.is_dir():
        if (usual := _BY_SUFFIX.get(path.suffix.lower())) is None:
            cause = "not a folder, a data.yaml, or a .json or .xml file of labels."
            raise Place(path).error(cause, "Give one of them.")
        fitting = (name for name, importer in FORMATS.items() if path in importer.files_in(source))
        return {format or next(fitting, usual): [path]}
    if format:
        return {format: FORMATS[format].files_in(source)}
    files = {name: paths for name, one in FORMATS.items() if (paths := one.files_in(source))}
    if "ultralytics" in files:
        files.pop("darknet", None)  # the same labels
    if not files:
        unread = source.ending_in(*_OTHER_LABELS)
        raise Place(source.folder).error(
            f"{len(source.pictures)} pictures are here, but no labels"
            + (f" of them that can be read: {unread[0]} is something else." if unread else "."),
            "Give a folder with pictures and their labels as YOLO or Darknet, Pascal VOC, COCO, "
            "CVAT, Label Studio or Create ML, and unpack any archive.",
        )
    return files


def _combined(readings: list[_Reading]) -> tuple[list[_Reading], Collection]:
    """The format that labels most pictures, and those that add to it. None may contradict it."""
    first, *others = sorted(readings, key=lambda reading: -len(_labelled(reading.collection)))
    used, collection = [first], first.collection
    for other in others:
        known = _labelled(collection)
        adds = any(picture not in known for picture in _labelled(other.collection))
        if adds or other.source.faults:
            used.append(other)
        if any(reading.source.faults for reading in used):
            continue
        if adds and (_is_nameless(collection) != _is_nameless(other.collection)):
            raise Place(first.source.folder).error(
                f"it has {first.format} and {other.format} labels, but only one kind has names.",
                "Add a classes.txt that names the numbers, or choose one kind with --format.",
            )
        collection = _with(collection, other, adds)
    return used, collection


def _labelled(collection: Collection) -> set[Path]:
    """Not those that are only listed, and taken to have no objects."""
    return {one.picture for one in collection.pictures if len(one.boxes) or exists(one.labels)}


def _is_nameless(collection: Collection) -> bool:
    return collection.names == number_names(len(collection.names))


def _with(collection: Collection, other: _Reading, adds: bool) -> Collection:
    count, known = len(collection.pictures), _labelled(collection)
    both = joined([collection, other.collection])
    pictures = {one.picture: one for one in both.pictures[:count]}
    by_name = not _is_nameless(collection) and not _is_nameless(other.collection)
    for one in both.pictures[count:]:
        old = pictures.get(one.picture)
        if old is None or one.picture not in known:
            pictures[one.picture] = replace(one, part=old.part or one.part) if old else one
        elif exists(one.labels) and not same_objects(old, one, by_class=by_name):
            raise Place(one.labels).error(
                f"{one.picture} has other boxes or classes in {old.labels}.",
                f"Remove the stale labels, or choose one kind, as with --format {other.format}.",
            )
    return Collection(both.names, list(pictures.values())) if adds else collection


def _raise_faults(used: list[_Reading], collection: Collection, path: Path) -> None:
    choices = used[0].source.choices
    faults = [fault for reading in used for fault in reading.source.faults]
    for reading in [] if choices.trust_boxes else used:
        boxes = sum(len(one.boxes) + len(one.difficult) for one in reading.collection.pictures)
        if cause := misread_boxes(reading.source.doubts, boxes):
            fix = "Correct the labels. If they are right, --trust-boxes clips them."
            faults.append(Place(path).error(cause, fix))
    for name in filter(_UNWRITABLE.search, collection.names):
        cause = f"the class {quote(name)} holds a character that no text file can."
        faults.append(Place(path).error(cause, "Rename it."))
    unreadable = [error for reading in used for error in reading.source.unreadable]
    if unreadable and not choices.skip_unreadable:
        first = DarknetError(f"{unreadable[0]} --skip-unreadable leaves such pictures out.")
        faults += [first, *unreadable[1:]]
    if faults and len(used) > 1:
        kinds = " and ".join(reading.format for reading in used)
        faults.insert(0, Place(path).error(f"it has {kinds} labels.", "--format reads just one."))
    raise_all(list({str(fault): fault for fault in faults}.values()))
    if unreadable:
        first_line = str(unreadable[0]).splitlines()[0]
        warn(f"{len(unreadable)} pictures are skipped. The first is {first_line}")


def _warn_of_the_rest(source: Source, collection: Collection, format: str) -> None:
    taken = {one.picture for one in collection.pictures} | source.damaged
    if rest := [picture for picture in source.pictures if picture not in taken]:
        Place(rest[0]).warn(
            f"{len(rest):,} pictures, such as this one, have no {format} labels and are left out."
            + (" An empty .txt file makes one a background." if "darknet" in format else "")
        )
    if videos := source.ending_in(*_VIDEOS):
        Place(videos[0]).warn(f"{len(videos):,} videos, such as this one, are left out.")
    spellings: dict[str, str] = {}
    for name in collection.names:
        if (first := spellings.setdefault(folded(name), name)) != name:
            Place(source.folder).warn(f"{quote(first)} and {quote(name)} are two classes.")

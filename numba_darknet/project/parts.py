"""What the names of a data set's files and folders, and its lists, say of its own split."""

import re
from contextlib import suppress
from pathlib import Path

from numba_darknet.errors import DarknetError, Place, without_warnings
from numba_darknet.formats.lists import list_lines
from numba_darknet.formats.text import quote
from numba_darknet.project.source import Source

_PARTS = {"train": "train", "training": "train", "test": "test", "testing": "test"} | dict.fromkeys(
    ("val", "valid", "validation"), "valid"
)
_NEUTRAL = "obj", "data", "set", "images"  # CVAT writes obj_train_data
# The later list wins: trainval holds val too, and a picture on two others only trains.
_LISTS = "trainval", "test", "valid", "train"


def part_named(name: str) -> str | None:
    """The part that a name like train2017 or instances_val stands for."""
    parts = {_PARTS[word] for word in re.findall("[a-z]+", name.lower()) if word in _PARTS}
    return parts.pop() if len(parts) == 1 else None


def exact_part(name: str) -> str | None:
    """Only for names like val or train2017: "train station" is a subject, not a part."""
    words = [word for word in re.findall(r"[^\W\d_]+", name.lower()) if word not in _NEUTRAL]
    return _PARTS.get(words[0]) if len(words) == 1 else None


def folder_part(path: Path, source: Source) -> str | None:
    if not path.is_relative_to(source.folder):
        return None
    return next(filter(None, map(exact_part, path.relative_to(source.folder).parts[-2::-1])), None)


def listed_parts(source: Source) -> dict[Path, str]:
    """From lists like Darknet's train.txt and those in VOC's ImageSets/Main."""
    parts: dict[Path, str] = {}
    for path, kind in sorted(_lists(source).items(), key=lambda item: _LISTS.index(item[1])):
        lines = []
        with suppress(DarknetError), without_warnings():  # a text of another kind
            lines = list_lines(path)
        found = [source.find_picture(line.text, path) for line in lines]
        for line, picture in zip(lines, found, strict=True) if any(found) else ():
            place, name = Place(path, line.number), quote(line.text, 300)
            if picture is None:
                source.doubts.add("listed", place, f"{name} is not here, and is left out.")
                continue
            if kind == "train" and parts.get(picture) == "valid":
                source.doubts.add(
                    "both", place, f"{name} is listed for validation too, but only trains."
                )
            parts[picture] = kind
    return {picture: kind.replace("trainval", "train") for picture, kind in parts.items()}


def _lists(source: Source) -> dict[Path, str]:
    kinds = {}
    for path in source.ending_in(".txt"):
        kind = "trainval" if "trainval" in path.stem.lower() else part_named(path.stem)
        if kind and not source.pictures_named(path.stem):
            kinds[path] = kind
    # VOC also has lists for each class, as cat_train.txt, and for its other tasks.
    plain = [p for p in kinds if exact_part(p.stem) or p.stem.lower() == "trainval"] or kinds
    main = [p for p in plain if p.parent.name == "Main"]
    return {p: kinds[p] for p in main or plain if main or p.parent.parent.name != "ImageSets"}

"""An Ultralytics data.yaml, whose labels are Darknet's or polygons."""

import os
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from numba_darknet.errors import DarknetError, Place
from numba_darknet.formats import limits
from numba_darknet.formats.files import exists, open_input, plain_path
from numba_darknet.formats.labels import is_polygon, label_lines, label_path
from numba_darknet.formats.lists import read_list
from numba_darknet.formats.names import number_names
from numba_darknet.formats.text import quote
from numba_darknet.project.collection import (
    Collection,
    Labelled,
    Source,
    files_below,
    only_pictures,
)
from numba_darknet.project.importers.darknet import read_one

_PARTS = {"train": "train", "val": "valid", "valid": "valid", "test": "test"}
_MOST_DIGITS = 20  # Python refuses to read thousands
_WHAT = "an Ultralytics data.yaml"


def files_in(source: Source) -> list[Path]:
    def fits(path: Path) -> bool:
        with suppress(DarknetError):
            return bool(re.search(rb"(?m)^\W*train\W*:", _bytes(path)))
        return False

    return [path for path in source.ending_in(".yaml", ".yml") if fits(path)]


def read(source: Source, path: Path, names: list[str] | None) -> Collection:
    content = _load(path)
    names = names or _names(content, path)
    pictures: list[Labelled] = []
    seen: set[Path] = set()
    for key, part in _PARTS.items():
        entries = content.get(key) or []
        for entry in entries if isinstance(entries, list) else [entries]:
            listed = _pictures(str(entry), content, path)
            if (
                not listed and part != "test"
            ):  # exports name a test folder, whether it exists or not
                fix = "Name a folder of pictures or a list, relative to this file or to its path."
                raise Place(path).error(f"{key}: no pictures are at {quote(str(entry), 300)}.", fix)
            if part != "train":  # small sets give one folder for both, and are then split anew
                listed = [picture for picture in listed if picture not in seen]
            seen.update(listed)
            for picture in listed:
                labels = label_path(picture)
                if part == "test" and not exists(labels):
                    continue
                if one := read_one(source, picture, labels, len(names), polygons=True):
                    pictures.append(replace(one, part=part, converted=_has_polygons(labels)))
    return Collection(names, pictures)


def _bytes(path: Path) -> bytes:
    with open_input(path, _WHAT) as (file, size):
        limits.NAMES_BYTES.check(size, Place(path))
        return file.read()


def _load(path: Path) -> dict[str, Any]:
    try:
        # Every value stays text: a class may well be called "no" or "007".
        content = yaml.load(_bytes(path), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError) as error:
        mark = getattr(error, "problem_mark", None)
        raise Place(path, mark.line + 1 if mark else None).error(
            f"this is not valid YAML ({getattr(error, 'problem', 'unreadable')}).", "Mend it."
        ) from None
    if not isinstance(content, dict) or not content.get("train"):
        raise Place(path).error(f"this is not {_WHAT}.", "Give one with train, val and names.")
    if "kpt_shape" in content:
        raise Place(path).error("these labels hold key points.", "Export them as boxes.")
    # Aliases can nest lists so that their text would fill the memory.
    for key in "path", "nc", *_PARTS:
        value = content.get(key, "")
        items = value if key in _PARTS and isinstance(value, list) else [value]
        if not all(isinstance(item, str) for item in items):
            fix = "Write a number." if key == "nc" else "Write a path."
            raise Place(path).error(f"{key} holds a nested list or a mapping.", fix)
    return {key: value for key, value in content.items() if value not in ("null", "~")}


def _names(content: dict[str, Any], path: Path) -> list[str]:
    names, count = content.get("names"), str(content.get("nc", ""))
    if not names and count.isdecimal():
        limits.NAMES.check(int(count[:_MOST_DIGITS]), Place(path))
        names = number_names(int(count[:_MOST_DIGITS]))
    if isinstance(names, dict):
        names = [names.get(number) for number in number_names(len(names))]
    if not (
        names and isinstance(names, list) and all(isinstance(n, str) and n.strip() for n in names)
    ):
        raise Place(path).error(
            "names does not name the classes.", "Give a list, or number them from 0 without gaps."
        )
    if count and count != str(len(names)):
        raise Place(path).error(f"nc is {count}, but there are {len(names)} names.", "Correct one.")
    return [" ".join(name.split()) for name in names]


def _pictures(entry: str, content: dict[str, Any], path: Path) -> list[Path]:
    """`path:` is often stale, and Roboflow writes ../train/images for a folder beside the file."""
    root, written = plain_path(str(content.get("path", ""))), plain_path(entry)
    inward = Path(*(part for part in written.parts if part != ".."))
    candidates = [path.parent / root / written, path.parent / written, path.parent / inward]
    if not root.parts:
        candidates.reverse()  # what is in the folder outranks a namesake outside it
    candidates.append(path.parent / root.name / written)
    found = next((candidate for candidate in candidates if exists(candidate)), None)
    if found is None:
        return []
    listed = only_pictures(files_below(found)) if found.is_dir() else read_list(found, path.parent)
    return [Path(os.path.abspath(picture)) for picture in listed]  # noqa: PTH100 (drops "..")


def _has_polygons(labels: Path) -> bool:
    with suppress(DarknetError):
        return any(is_polygon(line.text) for line in label_lines(labels))
    return False

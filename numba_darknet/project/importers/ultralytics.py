"""An Ultralytics data.yaml, whose labels are Darknet's or polygons."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from numba_darknet.errors import Place
from numba_darknet.formats import limits
from numba_darknet.formats.coco import id_key
from numba_darknet.formats.files import exists, open_input, plain_path
from numba_darknet.formats.labels import label_path
from numba_darknet.formats.lists import list_lines
from numba_darknet.formats.names import number_names
from numba_darknet.formats.shapes import class_name
from numba_darknet.formats.text import quote
from numba_darknet.project.collection import Collection
from numba_darknet.project.importers.darknet import read_texts
from numba_darknet.project.parts import exact_part
from numba_darknet.project.source import Source, files_below, head_of, only_pictures

_PARTS = "train", "valid", "test"
_MOST_DIGITS = 20  # Python refuses to read thousands
_MOST_FOLDERS = 32
_WHAT = "an Ultralytics data.yaml"


def files_in(source: Source) -> list[Path]:
    def fits(head: bytes) -> bool:
        keys = {key.lower() for key in re.findall(rb"(?m)^\W{0,9}(\w+)\W{0,9}:", head)}
        others = {b"val", b"validation", b"test", b"default"}
        return b"train" in keys or (b"names" in keys and bool(keys & others))

    return [path for path in source.ending_in(".yaml", ".yml") if fits(head_of(path, 1 << 20))]


def read(source: Source, paths: list[Path]) -> Collection:
    if len(paths) != 1:
        raise Place(source.folder).error(
            f"it holds {len(paths)} Ultralytics data files{''.join(f', {p}' for p in paths)}.",
            "Give the data.yaml itself in place of the folder.",
        )
    content = _load(path := paths[0])
    parts = _parts(source, content, path)
    labels = {picture: _label_path(picture) for picture in parts}
    labels = {p: file for p, file in labels.items() if parts[p] != "test" or exists(file)}
    declared = {path: _names(content, path)} if content.get("names") else {}
    collection = read_texts(source, labels, declared, polygons=True)
    names = collection.names
    if not declared and "nc" in content and names == number_names(len(names)):
        names = max(names, _names(content, path), key=len)
    return Collection(names, [replace(one, part=parts[one.picture]) for one in collection.pictures])


def _label_path(picture: Path) -> Path:
    """Unlike Darknet, Ultralytics prefers labels/ to a file beside the picture in images/."""
    before, found, after = picture.as_posix().rpartition("/images/")
    mirrored = Path(f"{before}/labels/{after}").with_suffix(".txt")
    return mirrored if found and exists(mirrored) else label_path(picture)


def _part_keys(content: dict[str, Any]) -> dict[str, str]:
    """CVAT writes its subsets' names: Train, Validation, or default."""
    parts = {key: "train" if key == "default" else exact_part(key) for key in content}
    return {key: part for wanted in _PARTS for key, part in parts.items() if part == wanted}


def _parts(source: Source, content: dict[str, Any], path: Path) -> dict[Path, str]:
    parts: dict[Path, str] = {}
    for key, part in _part_keys(content).items():
        entries = content[key] or []
        for entry in entries if isinstance(entries, list) else [entries]:
            listed = _pictures(source, entry, str(content.get("path", "")), path)
            # Exports name a test folder whether it exists or not, and Roboflow a valid folder too.
            if not listed and part != "test" and (part == "train" or "roboflow" not in content):
                fix = "Name a folder of pictures or a list, relative to this file or to its path."
                raise Place(path).error(f"{key}: no pictures are at {quote(entry, 300)}.", fix)
            # Small sets give one folder for both, and are then split anew.
            shared = [picture for picture in listed if parts.setdefault(picture, part) != part]
            if 0 < len(shared) < len(listed):
                message = f"{len(shared)} pictures of {key} are in an earlier part, and stay there."
                source.doubts.add(key, Place(path), message)
    return parts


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
    if not isinstance(content, dict) or not any(content[key] for key in _part_keys(content)):
        raise Place(path).error(f"this is not {_WHAT}.", "Give one with train, val and names.")
    if "kpt_shape" in content:
        raise Place(path).error("these labels hold key points.", "Export them as boxes.")
    # Aliases can nest lists so that their text would fill the memory.
    for key in "path", "nc", *_part_keys(content):
        value = content.get(key, "")
        items = value if key not in ("path", "nc") and isinstance(value, list) else [value]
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
        by_number = {id_key(key): name for key, name in names.items()}
        names = [by_number.get(number) for number in range(len(names))]
    if not (
        names and isinstance(names, list) and all(isinstance(n, str) and n.strip() for n in names)
    ):
        raise Place(path).error(
            "names does not name the classes.", "Give a list, or number them from 0 without gaps."
        )
    if count and count != str(len(names)):
        raise Place(path).error(f"nc is {count}, but there are {len(names)} names.", "Correct one.")
    return [class_name(name) for name in names]


def _pictures(source: Source, entry: str, root: str, path: Path) -> list[Path]:
    """`path:` is often stale, and Roboflow writes ../train/images for a folder beside the file."""
    base, written = plain_path(root), plain_path(entry)
    inward = Path(*(part for part in written.parts if part != ".."))
    candidates = [path.parent / base / written, path.parent / written, path.parent / inward]
    if not base.parts:
        candidates.reverse()  # what is in the folder outranks a namesake outside it
    candidates += [path.parent / tail for tail in _tails(base / written)]
    if (found := next(filter(exists, candidates), None)) is None:
        return []
    listed = only_pictures(files_below(found)) if found.is_dir() else _listed(source, found, path)
    return [Path(os.path.abspath(picture)) for picture in listed]  # noqa: PTH100 (drops "..")


def _listed(source: Source, file: Path, path: Path) -> list[Path]:
    pictures = []
    for line in list_lines(file):
        written = plain_path(line.text)
        near = (folder / written for folder in (file.parent, path.parent))
        ends = (path.parent / tail for tail in _tails(written))
        found = next(filter(exists, near), None) or next(filter(exists, ends), None)
        if found := found or source.find_picture(line.text, file):
            pictures.append(found)
        else:
            source.lacks(line.text, file)
    return pictures


def _tails(written: Path) -> Iterator[Path]:
    """The ends of a path from another machine, longest first. Its part's name is never cut off."""
    parts = written.parts[-_MOST_FOLDERS:]
    last = max((at for at, name in enumerate(parts) if exact_part(name)), default=len(parts) - 1)
    return (Path(*parts[start:]) for start in range(1, last + 1))

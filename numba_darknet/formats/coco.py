"""COCO's JSON files of boxes."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from numba_darknet.errors import DarknetError, Place
from numba_darknet.formats import limits
from numba_darknet.formats.files import open_input
from numba_darknet.formats.sniff import HEAD_BYTES, refuse_other_kinds

_WHAT = "a COCO annotation file"
_PEEK_BYTES = 1 << 20
_KEYS = re.compile(rb'"(images|annotations|categories)"\s*:\s*\[')

# Darknet's coco.names spells six of COCO's categories in its own way.
_OFFICIAL_NAMES = {
    "motorbike": "motorcycle",
    "aeroplane": "airplane",
    "sofa": "couch",
    "pottedplant": "potted plant",
    "diningtable": "dining table",
    "tvmonitor": "tv",
}

Id = int | str


@dataclass(frozen=True)
class CocoBox:
    category: str
    corners: tuple[float, float, float, float]  # left, top, right, bottom in pixels
    crowd: bool
    place: Place


@dataclass(frozen=True)
class CocoImage:
    id: Id
    file_name: str
    size: tuple[float, float]  # zeros if the file does not say
    boxes: list[CocoBox] = field(default_factory=list)


@dataclass(frozen=True)
class CocoFile:
    categories: dict[Id, str]  # in the order of their ids
    images: list[CocoImage]


def official_name(name: str) -> str:
    plain = name.lower().replace("_", " ")
    return _OFFICIAL_NAMES.get(plain, plain)


def seems_coco(path: Path) -> bool:
    """Without parsing it. COCO's captions and key points come in files of the same form."""
    if path.name.startswith(("captions_", "person_keypoints_", "image_info_", "stuff_")):
        return False
    try:
        with open_input(path, _WHAT) as (file, size):
            head = file.read(_PEEK_BYTES)
    except DarknetError:
        return False
    return len(set(_KEYS.findall(head))) > (size <= _PEEK_BYTES)


def read_coco(path: Path, faults: list[DarknetError]) -> CocoFile:
    """What is wrong with single entries is added to `faults`."""
    content = _load(path)

    def entries(key: str) -> list[tuple[Place, Any]]:
        return [(Place(f"{path}: {key}[{i}]"), one) for i, one in enumerate(content.get(key, []))]

    categories: dict[Id, str] = {}
    images: dict[Id, CocoImage] = {}
    for place, one in entries("categories"):
        if _has(one, id=Id, name=str) and one["name"].strip():
            categories[one["id"]] = " ".join(one["name"].split())
        else:
            faults.append(place.error("this is not a category.", "Give it an id and a name."))
    for place, one in entries("images"):
        if _has(one, id=Id, file_name=str) and one["id"] not in images:
            sized = _has(one, width=int | float, height=int | float)
            size = (one["width"], one["height"]) if sized else (0, 0)
            images[one["id"]] = CocoImage(one["id"], one["file_name"], size)
        else:
            fix = "Give it a file_name, and an id of its own."
            faults.append(place.error("this is not a usable image.", fix))
    for place, one in entries("annotations"):
        try:
            box = _box(one, categories, images, place)
            images[one["image_id"]].boxes.append(box)
        except DarknetError as error:
            faults.append(error.with_traceback(None))
    in_order = sorted(categories.items(), key=lambda item: (isinstance(item[0], str), item[0]))
    return CocoFile(dict(in_order), list(images.values()))


def _load(path: Path) -> dict[str, Any]:
    with open_input(path, _WHAT) as (file, size):
        refuse_other_kinds(file.read(HEAD_BYTES), Place(path), _WHAT)
        limits.ANNOTATION_BYTES.check(size, Place(path))
        file.seek(0)
        try:
            content = json.load(file)
        except (ValueError, RecursionError) as error:
            raise Place(path, getattr(error, "lineno", None)).error(
                f"this is not valid JSON ({error}).", "Mend it, or export it again."
            ) from None
    if not _has(content, images=list, categories=list) or not isinstance(
        content.get("annotations", []), list
    ):
        raise Place(path).error(
            f"this is not {_WHAT}.", "Give one with the lists images, annotations and categories."
        )
    return dict(content)


def _box(one: Any, categories: dict[Id, str], images: dict[Id, CocoImage], place: Place) -> CocoBox:
    if not _has(one, image_id=Id, category_id=Id, bbox=list):
        raise place.error("this is not a box.", "Give it an image_id, a category_id and a bbox.")
    for key, known in ("image_id", images), ("category_id", categories):
        if one[key] not in known:
            raise place.error(f"no entry has its {key}, {one[key]!r}.", "Correct it, or add one.")
    try:
        x, y, w, h = map(float, one["bbox"])
    except (TypeError, ValueError, OverflowError):
        fix = "Write [left, top, width, height] in pixels."
        raise place.error("its bbox is not four numbers.", fix) from None
    crowd = bool(one.get("iscrowd"))
    return CocoBox(categories[one["category_id"]], (x, y, x + w, y + h), crowd, place)


def _has(entry: object, **types: Any) -> bool:
    return isinstance(entry, dict) and all(isinstance(entry.get(k), t) for k, t in types.items())

"""COCO's JSON files of boxes."""

import math
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from numba_darknet.errors import DarknetError, Place
from numba_darknet.formats.json_input import has, load_json
from numba_darknet.formats.shapes import (
    Corners,
    Frame,
    Shape,
    around,
    class_name,
    is_set,
    number,
    rotated,
)

_WHAT = "a COCO annotation file"
_WHOLE = re.compile(r"(-?[0-9]{1,30})(\.0*)?")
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
_ANY_ID = int | float | str


@dataclass(frozen=True)
class CocoImage:
    id: Id
    file_name: str
    size: Frame  # NaNs if the file does not say
    boxes: list[Shape] = field(default_factory=list)


@dataclass(frozen=True)
class CocoFile:
    categories: dict[Id, str]  # in the order of their ids
    images: list[CocoImage]
    by_label_studio: bool


def official_name(name: str) -> str:
    plain = name.lower().replace("_", " ")
    return _OFFICIAL_NAMES.get(plain, plain)


def read_coco(path: Path, faults: list[DarknetError]) -> CocoFile:
    """What is wrong with single entries is added to `faults`."""
    content = load_json(path, _WHAT)
    if not has(content, images=list, categories=list, annotations=list | None):
        raise Place(path).error(
            f"this is not {_WHAT}.", "Give one with the lists images, annotations and categories."
        )

    def entries(key: str) -> list[tuple[Place, Any]]:
        listed = enumerate(content.get(key) or [])
        return [(Place(f"{path}: {key}[{index}]"), one) for index, one in listed]

    names: dict[Id, str] = {}
    written: dict[Id, Id] = {}
    for place, one in entries("categories"):
        name = class_name(one.get("name")) if has(one, id=_ANY_ID) else ""
        if name and names.setdefault(id_key(one["id"]), name) == name:
            written[id_key(one["id"])] = _as_written(one["id"])
        else:
            fix = "Give it a name, and an id of its own."
            faults.append(place.error("this is not a usable category.", fix))
    images: dict[Id, CocoImage] = {}
    for place, one in entries("images"):
        if has(one, id=_ANY_ID, file_name=str) and id_key(one["id"]) not in images:
            size = number(one.get("width")), number(one.get("height"))
            images[id_key(one["id"])] = CocoImage(_as_written(one["id"]), one["file_name"], size)
        else:
            fix = "Give it a file_name, and an id of its own."
            faults.append(place.error("this is not a usable image.", fix))
    studio = has(content, info=dict) and content["info"].get("contributor") == "Label Studio"
    used = set()
    for place, one in entries("annotations"):
        try:
            _add_box(one, names, images, place, studio)
            used.add(id_key(one["category_id"]))
        except DarknetError as error:
            faults.append(error.with_traceback(None))
    if 0 not in used and _has_heading(content["categories"]):
        names.pop(0, None)
    in_order = sorted(names, key=lambda key: (isinstance(key, str), key))
    return CocoFile({written[key]: names[key] for key in in_order}, list(images.values()), studio)


def id_key(value: float | str) -> Id:
    """The same for 1, 1.0 and "1"."""
    whole = _WHOLE.fullmatch(text := str(value).strip())
    return int(whole[1]) if whole else text


def _as_written(value: float | str) -> Id:
    """COCO's scorer tells "1" from 1, so results keep the form of the annotations."""
    return value if isinstance(value, str) else id_key(value)


def _has_heading(categories: list[Any]) -> bool:
    """Roboflow puts a category 0 above the classes, which may have the name of one of them."""
    if len(categories) < 2 or not has(first := categories[0], id=_ANY_ID, name=str):
        return False
    below = (has(one) and one.get("supercategory") == first["name"] for one in categories[1:])
    return id_key(first["id"]) == 0 and first.get("supercategory") == "none" and all(below)


def _add_box(
    one: Any, names: dict[Id, str], images: dict[Id, CocoImage], place: Place, studio: bool
) -> None:
    if not has(one, image_id=_ANY_ID, category_id=_ANY_ID):
        raise place.error("this is not a box.", "Give it an image_id, a category_id and a bbox.")
    for key, known in ("image_id", images), ("category_id", names):
        if id_key(one[key]) not in known:
            raise place.error(f"no entry has its {key}, {one[key]!r}.", "Correct it, or add one.")
    image, name = images[id_key(one["image_id"])], names[id_key(one["category_id"])]
    attributes = one["attributes"] if has(one, attributes=dict) else {}
    corners = rotated(_corners(one), number(attributes.get("rotation") or 0))
    if any(map(math.isnan, corners)):
        fix = "Write [left, top, width, height] in pixels, and any rotation in degrees."
        raise place.error("its bbox is not four numbers.", fix)
    # With iscrowd, CVAT only says that the object was drawn as a mask.
    mask = "occluded" in attributes and has(one, segmentation=dict)
    crowd = is_set(one.get("iscrowd")) and not mask
    difficult = is_set(one.get("ignore")) or is_set(attributes.get("difficult"))
    # Label Studio scales polygons to the size that it states, and boxes to the one that it showed.
    frame = image.size if studio and one.get("segmentation") else None
    image.boxes.append(
        Shape(
            name,
            corners,
            place,
            "crowd" if crowd else "difficult" if difficult else "object",
            frame,
        )
    )


def _corners(one: dict[str, Any]) -> Corners:
    if has(one, bbox=list) and len(one["bbox"]) == 4:
        x, y, w, h = map(number, one["bbox"])
        return x, y, x + w, y + h
    polygons = one["segmentation"] if has(one, segmentation=list) and not one.get("bbox") else []
    values = [value for polygon in polygons if isinstance(polygon, list) for value in polygon]
    return around(values[::2], values[1::2])

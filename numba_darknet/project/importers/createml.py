"""Create ML's JSON, which LabelImg and Roboflow write too: boxes by their centres, in pixels."""

import math
from pathlib import Path
from typing import Any

from numba_darknet.errors import Place, collecting
from numba_darknet.formats.json_input import has, load_json
from numba_darknet.formats.shapes import Drawing, Shape, class_name, number
from numba_darknet.project.collection import Collection
from numba_darknet.project.importers.drawings import collect
from numba_darknet.project.parts import part_named
from numba_darknet.project.source import Source, head_of

_WHAT = "a Create ML file"


def files_in(source: Source) -> list[Path]:
    def fits(head: bytes) -> bool:
        signs = b'"coordinates"' in head or b'"verified"' in head  # LabelImg's, also without a box
        return signs and b'"image' in head and b'"annotation' in head and b'"images"' not in head

    return [path for path in source.ending_in(".json") if fits(head_of(path, 1 << 16))]


def read(source: Source, paths: list[Path]) -> Collection:
    drawings = []
    for path in paths:
        with collecting(source.faults):
            content = load_json(path, _WHAT)
            part = None if source.pictures_named(path.stem) else part_named(path.stem)
            for index, entry in enumerate(content if isinstance(content, list) else [content]):
                name, found = _entry(entry, Place(f"{path}: [{index}]"))
                if picture := source.find_picture(name, path):
                    drawings.append(Drawing(picture, path, (0, 0), found, part))
                else:
                    source.lacks(name, path)
    return collect(source, drawings, [])


def _entry(entry: Any, place: Place) -> tuple[str, list[Shape]]:
    fault = place.error(
        f"this is not an entry of {_WHAT}.",
        "Give it an image, and annotations with a label and the coordinates x, y, width, height.",
    )
    if not has(entry):
        raise fault
    name = entry.get("image", entry.get("imagefilename"))
    notes = entry.get("annotations", entry.get("annotation"))
    if not isinstance(name, str) or not isinstance(notes, list):
        raise fault
    found = []
    for note in notes:
        if not has(note, coordinates=dict) or not class_name(note.get("label")):
            raise fault
        x, y, w, h = (number(note["coordinates"].get(k)) for k in ("x", "y", "width", "height"))
        if math.isnan(x + y + w + h):
            raise fault
        corners = x - w / 2, y - h / 2, x + w / 2, y + h / 2
        found.append(Shape(class_name(note["label"]), corners, place))
    return name, found

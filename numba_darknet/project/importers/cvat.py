"""CVAT's own XML, for images and for video: one file for all pictures."""

import math
import re
from pathlib import Path
from xml.etree.ElementTree import Element

from numba_darknet.errors import collecting
from numba_darknet.formats import limits, shapes
from numba_darknet.formats.shapes import Corners, Drawing, Shape, class_name, is_set, number
from numba_darknet.formats.xml_input import load_xml, place_of
from numba_darknet.project.collection import Collection
from numba_darknet.project.importers.drawings import collect, used_classes
from numba_darknet.project.parts import part_named
from numba_darknet.project.source import Source, head_of


def files_in(source: Source) -> list[Path]:
    return [p for p in source.ending_in(".xml") if re.search(rb"<annotations\b", head_of(p, 1024))]


def read(source: Source, paths: list[Path]) -> Collection:
    drawings: list[Drawing] = []
    known = []
    for path in paths:
        with collecting(source.faults):
            root = load_xml(path, "a CVAT file", limits.ANNOTATION_BYTES)
            known += [class_name(name.text) for name in root.findall("meta//labels/label/name")]
            drawings += _images(source, root, path) + _frames(source, root, path)
    return collect(source, drawings, used_classes(source, known, drawings))


def _images(source: Source, root: Element, path: Path) -> list[Drawing]:
    drawings = []
    for image in root.findall("image"):
        name, subset = image.get("name", ""), image.get("subset")
        # A project's pictures are in a folder for each subset, and their names may repeat.
        if picture := source.find_picture(f"{subset}/{name}" if subset else name, path):
            size = number(image.get("width")), number(image.get("height"))
            found = [s for one in image if (s := _shape(source, one, one.get("label"), path))]
            drawings.append(Drawing(picture, path, size, found, part_named(subset or "")))
        else:
            source.lacks(name, path)
    return drawings


def _frames(source: Source, root: Element, path: Path) -> list[Drawing]:
    """A track has a shape for each frame in which its object is seen."""
    if not (tracks := root.findall("track")):
        return []
    if len(root.findall("meta//tasks/task")) > 1:
        cause = "these tracks are of several videos."
        raise place_of(tracks[0], path).error(cause, 'Export the project as "CVAT for images".')
    frames: dict[str, list[Shape]] = {}
    for track in tracks:
        for one in track:
            if not is_set(one.get("outside")) and (
                s := _shape(source, one, track.get("label"), path)
            ):
                frames.setdefault(f"frame_{one.get('frame', '').zfill(6)}", []).append(s)
    width, height = (number(root.findtext(f"meta//original_size/{k}")) for k in ("width", "height"))
    drawings = []
    for name, found in frames.items():
        if picture := source.find_picture(name, path):
            drawings.append(Drawing(picture, path, (width, height), found))
        else:
            source.lacks(name, path)
    return drawings


def _shape(source: Source, element: Element, label: str | None, path: Path) -> Shape | None:
    place = place_of(element, path)
    if (corners := _corners(element)) is None:
        source.doubts.add(
            f"<{element.tag}>", place, f"a <{element.tag}> is no box, and is left out."
        )
        return None
    if not (name := class_name(label)) or any(map(math.isnan, corners)):
        cause = f"this <{element.tag}> is incomplete."
        source.faults.append(place.error(cause, "Give it a label, and numbers for its position."))
        return None
    flags = {one.get("name") for one in element.findall("attribute") if is_set(one.text)}
    return Shape(name, corners, place, "difficult" if "difficult" in flags else "object")


def _corners(element: Element) -> Corners | None:
    def numbers(*keys: str) -> list[float]:
        return [number(element.get(key)) for key in keys]

    degrees = number(element.get("rotation") or 0)
    if element.tag == "box":
        left, top, right, bottom = numbers("xtl", "ytl", "xbr", "ybr")
        return shapes.rotated((left, top, right, bottom), degrees)
    if element.tag == "ellipse":
        x, y, across, down = numbers("cx", "cy", "rx", "ry")
        return shapes.around_ellipse(x, y, across, down, degrees)
    if element.tag == "mask":
        left, top, width, height = numbers("left", "top", "width", "height")
        return left, top, left + width, top + height
    if element.tag == "polygon":
        values = re.split("[,;]", element.get("points", ""))
        return shapes.around(values[::2], values[1::2])
    return None

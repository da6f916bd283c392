"""Pascal VOC: an XML file for each picture."""

import math
import re
from pathlib import Path
from xml.etree.ElementTree import Element

from numba_darknet.errors import DarknetError, Place, collecting
from numba_darknet.formats import limits
from numba_darknet.formats.files import plain_path
from numba_darknet.formats.shapes import (
    Corners,
    Drawing,
    Shape,
    class_name,
    is_set,
    number,
    rotated,
)
from numba_darknet.formats.text import quote
from numba_darknet.formats.xml_input import load_xml, place_of
from numba_darknet.project.class_names import NamesFiles, agreed
from numba_darknet.project.collection import Collection
from numba_darknet.project.importers.drawings import collect
from numba_darknet.project.source import Source, head_of

_CORNERS = "xmin", "ymin", "xmax", "ymax"


def files_in(source: Source) -> list[Path]:
    """One that is named like a picture counts even if it is broken, so that it is reported."""

    def fits(path: Path) -> bool:
        root = re.search(rb"<(annotations?|x:xmpmeta|PAMDataset)\b", head_of(path, 1024))
        return root[1] == b"annotation" if root else bool(source.pictures_named(path.stem))

    return list(filter(fits, source.ending_in(".xml")))


def read(source: Source, paths: list[Path]) -> Collection:
    drawings = []
    for path in paths:
        with collecting(source.faults):
            root = load_xml(path, "a Pascal VOC file", limits.LABEL_BYTES)
            if root.tag != "annotation":
                raise Place(path).error(
                    f"it starts with <{root.tag}>, not with Pascal VOC's <annotation>.",
                    "Export the labels as Pascal VOC, COCO or YOLO.",
                )
            if picture := _picture_of(source, path, root):
                size = number(root.findtext("size/width")), number(root.findtext("size/height"))
                studio = root.findtext("owner/name") == "Label Studio"
                shapes = _shapes(root, path, source.faults, studio)
                drawings.append(Drawing(picture, path, size, shapes, upright=studio))
    return collect(source, drawings, _own_order(source, drawings))


def _picture_of(source: Source, path: Path, root: Element) -> Path | None:
    # The file's own name comes first: <filename> goes stale when pictures are renamed.
    written = (root.findtext("filename") or "").strip()
    current = plain_path(written).stem == path.stem  # then its suffix tells a.jpg from a.png
    own = plain_path(written).name if current else path.stem
    picture = source.find_picture(own, path) or source.find_picture(path.stem, path)
    if (picture := picture or source.find_picture(written, path)) is None:
        source.lacks(written or path.stem, path)
    return picture


def _shapes(root: Element, path: Path, faults: list[DarknetError], studio: bool) -> list[Shape]:
    shapes = []
    for element in root.findall("object"):
        place, name = place_of(element, path), class_name(element.findtext("name"))
        extra = {a.findtext("name"): a.findtext("value") for a in element.findall("attributes/*")}
        # VOC counts pixels from 1. CVAT, which adds attributes, and Label Studio count from 0.
        corners = _corners(element, first=0 if studio or extra else 1)
        corners = rotated(corners, number(extra.get("rotation") or 0))
        if not name or any(map(math.isnan, corners)):
            fix = f"Give it a <name>, and a <bndbox> with numbers for {', '.join(_CORNERS)}."
            faults.append(place.error("this <object> is incomplete.", fix))
        else:
            difficult = is_set(element.findtext("difficult"))
            shapes.append(Shape(name, corners, place, "difficult" if difficult else "object"))
    return shapes


def _corners(element: Element, first: int) -> Corners:
    if element.find("robndbox") is not None:  # roLabelImg's, with its angle in radians
        keys = "cx", "cy", "w", "h", "angle"
        x, y, w, h, angle = (number(element.findtext(f"robndbox/{key}")) for key in keys)
        return rotated((x - w / 2, y - h / 2, x + w / 2, y + h / 2), number(math.degrees(angle)))
    left, top, right, bottom = (number(element.findtext(f"bndbox/{c}")) - first for c in _CORNERS)
    return left, top, right, bottom


def _own_order(source: Source, drawings: list[Drawing]) -> list[str]:
    """That of the folder's names file, as far as it goes."""
    if source.choices.names:
        return []
    versions = NamesFiles(source).versions({one.labels.parent for one in drawings})
    used = {shape.name for one in drawings for shape in one.shapes}
    versions = {path: names for path, names in versions.items() if used & set(names)}
    names = agreed(versions) or []
    if versions and (others := sorted(used - set(names))):
        cause = f"it lacks {quote(others[0])}" if names else "another names file differs from it"
        message = f"{cause}, so such classes are numbered by the alphabet. --names sets an order."
        source.doubts.add("order", Place(next(iter(versions))), message)
    return names

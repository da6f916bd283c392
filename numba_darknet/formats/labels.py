"""Label files: a line `class x y w h` per object, relative to the picture."""

import math
import re
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from numba_darknet.errors import DarknetError, Place, raise_all
from numba_darknet.formats import limits
from numba_darknet.formats.files import StrPath, exists
from numba_darknet.formats.spelling import composed, respelled
from numba_darknet.formats.text import Doubts, Line, as_ascii, quote, quote_code, read_lines

_PICTURE_FOLDERS = ("images", "jpegimages")
_COCO_FOLDERS = ("train2014", "val2014", "train2017", "val2017")
_ROUNDING = 1e-4  # how far four decimals can push an edge out of the picture
_CENTRE_SLACK = 0.1
_LARGEST_SIDE = 1.5
LEAST_SHARE_INSIDE = 0.75  # of a side, in a box that is just slightly over the edge
_FEW_BOXES = 3
_FORMAT = "Write one object per line: class x_centre y_centre width height, like 0 0.5 0.5 0.2 0.1"

Row = tuple[float, float, float, float, float]


def label_path(picture: StrPath) -> Path:
    """The label file beside the picture or in a mirrored labels/ folder; if none, the former."""
    picture = Path(picture)
    beside = picture.parent / f"{picture.stem}.txt"
    parts, stem = beside.absolute().parts, composed(picture.stem)
    candidates = [beside]
    for depth in reversed(range(len(parts) - 1)):
        if parts[depth].lower() in _PICTURE_FOLDERS:
            mirrored = Path(*parts[:depth], "labels", *parts[depth + 1 :])
            # Should both exist, Darknet prefers the mirror for VOC's and COCO's layouts.
            preferred = parts[depth] == "JPEGImages" or parts[depth + 1] in _COCO_FOLDERS
            candidates.insert(0 if preferred else len(candidates), mirrored)
    found = next(filter(exists, candidates), None)
    # The stem's case counts: where A.jpg and a.jpg can both exist, a.txt is not for both.
    others = (p for p in map(respelled, candidates) if p and composed(p.stem) == stem)
    return found or next(others, beside)


def label_text(boxes: NDArray[np.float32]) -> str:
    return "".join(f"{row[0]:.0f} {' '.join(f'{v:.6f}' for v in row[1:])}\n" for row in boxes)


def read_labels(path: StrPath, classes: int) -> NDArray[np.float32]:
    """Rows of class, x, y, w, h."""
    faults: list[DarknetError] = []
    doubts = Doubts()
    boxes = collect_labels(Path(path), classes, faults, doubts)
    raise_all(faults)
    doubts.report()
    return boxes


def collect_labels(
    path: Path, classes: int, faults: list[DarknetError], doubts: Doubts, *, polygons: bool = False
) -> NDArray[np.float32]:
    """The good rows; what is wrong with the others is added to `faults` and `doubts`.

    With `polygons`, a line of a class and three or more points gives the box around them.
    """
    rows: list[Row] = []
    try:
        lines = label_lines(path)
    except DarknetError as error:
        faults.append(error)
        lines = []
    for number, text in lines:
        place = Place(path, number)
        try:
            row = _fit_into_picture(_parse_row(text, classes, place, polygons), place, doubts)
        except DarknetError as error:
            faults.append(error.with_traceback(None))
        else:
            if row:
                rows.append(row)
    return np.array(rows, dtype=np.float32).reshape(-1, 5)


def misread_boxes(doubts: Doubts, boxes: int) -> str | None:
    """The cause, if so many of a set's boxes lie far over the edge that none can be trusted."""
    if (far := doubts.count("far")) <= max(_FEW_BOXES, boxes / 3):
        return None
    return (
        f"{far:,} of {boxes:,} boxes reach far over their picture's edge, so the numbers seem to "
        "mean something else: a corner in place of the centre or of the size, or other units."
    )


def label_lines(path: Path) -> list[Line]:
    lines = read_lines(path, "a label file", limits.LABEL_BYTES, limits.LABEL_BOXES)
    # numpy.savetxt's header is a comment, but a spreadsheet's #N/A is a box without its class.
    return [line for line in lines if not line.text.startswith("# ") and line.text != "#"]


def _parse_row(text: str, classes: int, place: Place, polygons: bool) -> Row:
    fields = text.split()
    if None in (numbers := [_number(field) for field in fields]):
        raise place.error(*_why_not_numbers(text, fields))
    polygon = polygons and is_polygon(text)
    if len(fields) != 5 and not polygon:
        raise place.error(
            f"{len(fields)} fields instead of 5{_guess_format(len(fields))}.", _FORMAT
        )
    values = []
    for field, value in zip(fields, numbers, strict=True):
        if value is None or not math.isfinite(value):
            raise place.error(f"{quote(field)} is not a finite number.", _FORMAT)
        values.append(value)
    class_id, x, y, w, h = values[:5]
    if polygon:
        (x, w), (y, h) = _centre_and_span(values[1::2]), _centre_and_span(values[2::2])
    if not class_id.is_integer():
        raise place.error(f"the class {fields[0]} is not a whole number.", _FORMAT)
    if not 0 <= class_id < classes:
        raise place.error(
            f"class {class_id:.10g} is outside 0 to {classes - 1} (classes={classes}).",
            "Do the labels count from 1? Classes count from 0."
            if class_id == classes
            else "Correct the label, or classes in the cfg and the .data file.",
        )
    return class_id, x, y, w, h


def _why_not_numbers(text: str, fields: list[str]) -> tuple[str, str]:
    """The cause and the fix."""
    if as_ascii(text) != text and None not in map(_number, as_ascii(text).split()):
        return f"{quote_code(text)} is not plain numbers.", "Type it again in a text editor."
    if text[0] in "<{[":
        return "this seems to be XML (Pascal VOC), JSON or a printed array.", _FORMAT
    if not re.search(r"(?<![^\W\d])\d", text):
        return f"{quote(text)} has no numbers: is it a heading, or a class name?", _FORMAT
    if "," in text or ";" in text:
        if len(fields) == 5 and re.search(r"\d,\d", text):
            return f"{quote(text)} has decimal commas.", "Write 0.5, not 0,5."
        cause = f"{quote(text)} has commas or semicolons between its fields."
        return cause, "Separate them by spaces."
    wrong = next(field for field in fields if _number(field) is None)
    if _number(wrong.strip("\"'")) is not None:
        return f"{quote(text)} has numbers in quotes.", "Remove the quotes."
    if wrong == fields[0]:
        cause = f"the class is the name {quote(wrong)}, not a number."
        return cause, "Write the class's line in the .names file, counted from 0."
    return f"{quote(wrong)} is not a number.", _FORMAT


def is_polygon(line: str) -> bool:
    fields = len(line.split())
    return fields > 6 and fields % 2 == 1


def _centre_and_span(values: list[float]) -> tuple[float, float]:
    return (min(values) + max(values)) / 2, max(values) - min(values)


def _number(field: str) -> float | None:
    try:
        return None if "_" in field else float(field)  # Python reads 0_1 as 1
    except ValueError:
        return None


def _guess_format(fields: int) -> str:
    if fields == 6:
        return "; it seems to have a confidence column or a track id"
    if fields > 6 and fields % 2:
        return "; it seems to be a polygon (a segmentation or oriented-box label)"
    if fields > 6:
        return "; it seems to hold key points, a polygon or several boxes"
    return "; is the class missing, or the line cut off"


def _fit_into_picture(row: Row, place: Place, doubts: Doubts) -> Row | None:
    class_id, x, y, w, h = row
    if w < 0 or h < 0:
        raise place.error("the box has a negative width or height.", _FORMAT)
    if max(x, y, w, h) > _LARGEST_SIDE:
        raise place.error(
            f"{x:g} {y:g} {w:g} {h:g} seem to be pixel coordinates or percentages.",
            "Divide x and width by the picture's width, y and height by its height.",
        )
    if w == 0 or h == 0:
        doubts.add("empty", place, "a box of zero width or height is skipped.")
        return None
    left, right, top, bottom = x - w / 2, x + w / 2, y - h / 2, y + h / 2
    if min(left, top) >= -_ROUNDING and max(right, bottom) <= 1 + _ROUNDING:
        return row
    left, right, top, bottom = max(left, 0), min(right, 1), max(top, 0), min(bottom, 1)
    if left >= right or top >= bottom or max(abs(x - 0.5), abs(y - 0.5)) > 0.5 + _CENTRE_SLACK:
        raise place.error(
            f"the box's centre ({x:g}, {y:g}) lies outside the picture.",
            "Give the centre and size as fractions of the picture, from 0 to 1.",
        )
    kind, message = "clipped", "a box reaches over the picture's edge and is clipped."
    if min((right - left) / w, (bottom - top) / h) < LEAST_SHARE_INSIDE:
        kind, message = "far", f"{message} Much is lost: are x and y a corner, not the centre?"
    doubts.add(kind, place, message)
    return class_id, (left + right) / 2, (top + bottom) / 2, right - left, bottom - top

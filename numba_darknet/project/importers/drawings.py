"""From named shapes in pixels, as most formats have them, to boxes on the upright picture."""

from collections.abc import Sequence
from pathlib import Path

from numba_darknet.errors import Place
from numba_darknet.formats.labels import LEAST_SHARE_INSIDE
from numba_darknet.formats.shapes import Drawing, Frame, Shape
from numba_darknet.formats.text import quote
from numba_darknet.project.collection import Collection, Labelled, as_boxes, same_objects
from numba_darknet.project.importers.frames import (
    frame_of,
    is_stated,
    share_inside,
    shown_upright,
    swaps_sides,
    turned_upright,
)
from numba_darknet.project.source import Header, Source

_EDGE_SLACK = 1.5  # in pixels: tools disagree on whether they count from 0 or 1
_PERCENT = 100
_PARTS = "train", "valid", "test", None  # of two files that label a picture alike, the first counts


def collect(source: Source, drawings: Sequence[Drawing], order: Sequence[str]) -> Collection:
    """`order` is the data's own order of its classes. Other names follow it, by the alphabet."""
    used = {shape.name: shape.place for one in drawings for shape in one.shapes}
    names = source.choices.names or list(dict.fromkeys([*order, *sorted(used)]))
    numbers = {name: number for number, name in enumerate(names)}
    source.faults += [
        place.error(f"the class {quote(name)} is not in --names.", "Add it there, or correct it.")
        for name, place in used.items()
        if name not in numbers
    ]
    headers = [(one, header) for one in drawings if (header := source.header_of(one.picture))]
    shown = [shown_upright(one, header) for one, header in headers]
    usual = (
        set(shown) - {None} if source.choices.exif is None else {source.choices.exif == "applied"}
    )
    pictures: dict[Path, Labelled] = {}
    for (one, header), upright in zip(headers, shown, strict=True):
        if upright is None and len(usual) == 1:
            (upright,) = usual
        if labelled := _labelled(source, one, header, upright, numbers):
            _add(source, pictures, labelled)
    if not source.choices.trust_boxes:
        _refuse_percentages(source, headers)
    return Collection(names, list(pictures.values()))


def used_classes(source: Source, known: Sequence[str], drawings: Sequence[Drawing]) -> list[str]:
    """A class without any box would count as 0 in every mAP."""
    used = {shape.name for one in drawings for shape in one.shapes}
    unused = [name for name in dict.fromkeys(known) if name not in used]
    if used and unused and not source.choices.names:
        source.doubts.add(
            "unused",
            Place(drawings[0].labels),
            f"{len(unused)} classes without a box, such as {quote(unused[0])}, are left out, and "
            "the others are numbered without them. --names keeps them.",
        )
    return [name for name in known if name in used]


def _add(source: Source, pictures: dict[Path, Labelled], new: Labelled) -> None:
    old = pictures.setdefault(new.picture, new)
    if old is new:
        return
    if not same_objects(old, new):
        cause = f"{new.picture} has other boxes in {old.labels}."
        fix = "Keep one set of labels for it, or give just one file in place of the folder."
        source.faults.append(Place(new.labels).error(cause, fix))
    if old.part and new.part and old.part != new.part:
        message = f"{new.picture.name} is in {old.labels.name} too, and is used only once."
        source.doubts.add("twice", Place(new.labels), message)
    pictures[new.picture] = min(old, new, key=lambda one: _PARTS.index(one.part))


def _labelled(
    source: Source, one: Drawing, header: Header, upright: bool | None, numbers: dict[str, int]
) -> Labelled | None:
    size, orientation = header
    if not one.shapes:
        return Labelled(one.picture, as_boxes(), size, one.labels, part=one.part)
    if orientation != 1 and upright is None:
        source.faults.append(
            Place(one.labels).error(
                f"EXIF data turns {one.picture.name}, and its labels do not tell whether they are "
                "for the turned or the stored picture.",
                "Add --exif applied if the labelling tool showed it upright, as current tools do, "
                "or else --exif ignored.",
            )
        )
        return None
    turn = 1 if upright else orientation
    shown = (size[1], size[0]) if swaps_sides(turn) else size
    if (frame := frame_of(source, one, shown, orientation)) is None:
        return None
    if not source.choices.trust_boxes and _are_fractions(one.shapes, frame):
        cause = (
            "the boxes of this picture lie within its first pixel, so they seem to be fractions."
        )
        source.faults.append(one.shapes[0].place.error(cause, "Write them in pixels."))
        return None
    rows: dict[str, list[tuple[float, ...]]] = {"object": [], "difficult": [], "crowd": []}
    for shape in one.shapes:
        own = shape.frame if shape.frame and is_stated(shape.frame) else frame
        if box := _relative_box(source, shape, own):
            rows[shape.kind].append((numbers.get(shape.name, 0), *box))
    boxes, difficult, crowds = (turned_upright(as_boxes(kind), turn) for kind in rows.values())
    return Labelled(one.picture, boxes, size, one.labels, difficult, crowds, one.part)


def _relative_box(source: Source, shape: Shape, frame: Frame) -> tuple[float, ...] | None:
    """x, y, w, h; None for a box that is no use."""
    (left, top, right, bottom), (width, height), place = shape.corners, frame, shape.place
    if left == right or top == bottom:
        source.doubts.add("empty", place, "a box of zero width or height is skipped.")
        return None
    if not (share := share_inside(shape, frame)) > 0:
        cause = (
            "has a negative size" if right < left or bottom < top else "is not inside the picture"
        )
        fix = f"Correct its coordinates, in pixels of {width:g} x {height:g}."
        source.faults.append(place.error(f"the box {cause}.", fix))
        return None
    if max(-left, -top, right - width, bottom - height) > _EDGE_SLACK:
        kind = "far" if share < LEAST_SHARE_INSIDE else "clipped"
        reach = "far " * (kind == "far")
        source.doubts.add(
            kind, place, f"a box reaches {reach}over the picture's edge and is clipped."
        )
    left, right = max(left / width, 0), min(right / width, 1)
    top, bottom = max(top / height, 0), min(bottom / height, 1)
    return (left + right) / 2, (top + bottom) / 2, right - left, bottom - top


def _are_fractions(shapes: Sequence[Shape], frame: Frame) -> bool:
    edges = [edge for shape in shapes for edge in shape.corners]
    whole = all(float(edge).is_integer() for edge in edges)
    return min(frame) > 2 and not whole and all(abs(edge) <= _EDGE_SLACK for edge in edges)


def _refuse_percentages(source: Source, headers: Sequence[tuple[Drawing, Header]]) -> None:
    labelled = [(one, size) for one, (size, _) in headers if one.shapes]
    corners = [shape.corners for one, _ in labelled for shape in one.shapes]
    frames = [one.size if is_stated(one.size) else size for one, size in labelled]
    if len(corners) < 4 or any(min(frame) < 3 * _PERCENT for frame in frames):
        return
    reach = max(c[2] for c in corners), max(c[3] for c in corners)
    if all(_PERCENT / 2 < end <= _PERCENT + _EDGE_SLACK for end in reach):
        cause = (
            f"all {len(corners):,} boxes lie within the first 100 x 100 pixels of much larger "
            "pictures, so they seem to be percentages."
        )
        source.faults.append(
            Place(labelled[0][0].labels).error(
                cause, "Write them in pixels. If they are, add --trust-boxes."
            )
        )

"""Label Studio's JSON and JSON-MIN: a list of tasks, with positions in percent."""

import math
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from numba_darknet.errors import Place, collecting
from numba_darknet.formats import shapes
from numba_darknet.formats.json_input import has, load_json
from numba_darknet.formats.shapes import Corners, Drawing, Frame, Shape, class_name, number
from numba_darknet.formats.sources import PICTURE_SUFFIX
from numba_darknet.project.collection import Collection
from numba_darknet.project.importers.drawings import collect
from numba_darknet.project.parts import part_named
from numba_darknet.project.source import Source, head_of

_WHAT = "a Label Studio export"
_LABEL_KEYS = "rectanglelabels", "polygonlabels", "ellipselabels", "labels"
_SIGNS = re.compile(rb'"(original_width|rectanglelabels|polygonlabels)"')


def files_in(source: Source) -> list[Path]:
    return [path for path in source.ending_in(".json") if _SIGNS.search(head_of(path, 1 << 20))]


def read(source: Source, paths: list[Path]) -> Collection:
    drawings = []
    for path in paths:
        with collecting(source.faults):
            content = load_json(path, _WHAT)
            for index, task in enumerate(content if isinstance(content, list) else [content]):
                with collecting(source.faults):
                    drawings += _drawings(source, task, path, Place(f"{path}: task [{index}]"))
    return collect(source, drawings, [])


def _drawings(source: Source, task: Any, path: Path, place: Place) -> list[Drawing]:
    """One for each person who labelled the task. Predictions and skipped tasks are no labels."""
    if not has(task):
        raise place.error("this is not a task.", "Export the project as JSON.")
    data = task["data"] if has(task, data=dict) else task
    texts = [value for value in data.values() if isinstance(value, str)]
    if not (names := [text for text in texts if PICTURE_SUFFIX.search(text)]):
        raise place.error("this task names no picture.", "Export the project as YOLO or COCO.")
    if len(names) > 1 and data.get("image") not in names:
        raise place.error("this task names several pictures.", "Export it as YOLO or COCO.")
    name = data["image"] if len(names) > 1 else names[0]
    if not (annotations := _annotations(task)):
        return []
    if (picture := source.find_picture(name, path)) is None:
        source.lacks(name, path)
        return []
    drawings = []
    for regions in annotations:
        size = next((_size(one) for one in regions if "original_width" in one), (0, 0))
        found = [shape for one in regions if (shape := _shape(source, one, place))]
        found = [replace(shape, frame=None) if shape.frame == size else shape for shape in found]
        drawings.append(Drawing(picture, path, size, found, part_named(path.stem), upright=True))
    return drawings


def _annotations(task: dict[str, Any]) -> list[list[dict[str, Any]]]:
    """The regions of each, with their values beside their sizes, as JSON-MIN has them."""
    if not has(task, data=dict):
        listed = (one for value in task.values() if isinstance(value, list) for one in value)
        regions = [one for one in listed if has(one, original_width=int | float)]
        return [regions] if regions or task.get("annotation_id") else []
    entries = task.get("annotations") or task.get("completions")
    entries = [one for one in entries if has(one, result=list)] if isinstance(entries, list) else []
    entries = [one for one in entries if not one.get("was_cancelled")]
    annotations = []
    for entry in [one for one in entries if one.get("ground_truth")] or entries:
        by_id: dict[str, dict[str, Any]] = {}  # a <Rectangle> and its <Labels> share their id
        for index, one in enumerate(entry["result"]):
            if has(one, value=dict):
                by_id.setdefault(str(one.get("id", index)), {}).update(one | one["value"])
        annotations.append(list(by_id.values()))
    return annotations


def _shape(source: Source, region: dict[str, Any], place: Place) -> Shape | None:
    size = _size(region)
    if (corners := _corners(region, size)) is None:
        if "original_width" in region:
            source.doubts.add("region", place, "a region that is no box or outline is left out.")
        return None
    labels: list[Any] = next((region[k] for k in _LABEL_KEYS if has(region, **{k: list})), [])
    if len(labels) != 1 or not class_name(labels[0]):
        raise place.error(f"a region has {len(labels)} labels.", "Give each region one name.")
    if any(map(math.isnan, corners)):
        raise place.error("a region lacks numbers for its position.", "Export the project again.")
    return Shape(class_name(labels[0]), corners, place, frame=size)


def _size(region: dict[str, Any]) -> Frame:
    return number(region.get("original_width")), number(region.get("original_height"))


def _corners(region: dict[str, Any], size: Frame) -> Corners | None:
    def pixels(across: Any, down: Any) -> tuple[float, float]:
        return number(across) * size[0] / 100, number(down) * size[1] / 100

    (x, y), degrees = pixels(region.get("x"), region.get("y")), number(region.get("rotation") or 0)
    if has(region, points=list):
        points = [pixels(*p[:2]) for p in region["points"] if isinstance(p, list) and len(p) > 1]
        return shapes.around((p[0] for p in points), (p[1] for p in points))
    if "radiusX" in region:
        across, down = pixels(region["radiusX"], region.get("radiusY"))
        return shapes.around_ellipse(x, y, across, down, degrees)
    if "height" in region:
        width, height = pixels(region.get("width"), region["height"])
        return shapes.rotated((x, y, x + width, y + height), degrees, pivot=(x, y))
    return None

"""The worst pictures, with their boxes. Tabs and enlarging are done in CSS, without a script."""

import base64
import io
from collections import Counter
from collections.abc import Sequence
from xml.etree.ElementTree import Element

import numpy as np
from PIL import Image

from numba_darknet.evaluation.confusion import FALSE_ALARM, MISSED, RIGHT, WRONG_CLASS, Pair
from numba_darknet.evaluation.report.markup import shown, tag
from numba_darknet.evaluation.report.mistakes import KINDS, RANKINGS, Case, Mistakes
from numba_darknet.formats.pictures import read_picture
from numba_darknet.postprocess.results import corners
from numba_darknet.system.background import work_ahead

# These bound the page's size: at most 60 pictures make 4 MB of JPEG and 2 MB of boxes.
_SIDE = 800
_MOST_JPEG_BYTES = 50_000
_MOST_BOXES = 40  # of each kind in a picture
_MOST_CAPTIONS = 8  # more would bury the objects, until the picture is enlarged
_TABS = {
    "all": "All mistakes",
    MISSED: "Misses",
    FALSE_ALARM: "False alarms",
    WRONG_CLASS: "Wrong classes",
}


def gallery(mistakes: Mistakes, names: Sequence[str]) -> list[Element]:
    cases: dict[int, Case] = {}
    places: dict[int, dict[str, int]] = {}
    tabs: list[Element] = []
    for ranking in RANKINGS:
        worst, key = mistakes.worst(ranking), _css(ranking)
        for place, case in enumerate(worst):
            cases[case.number] = case
            places.setdefault(case.number, {})[key] = place
        if worst:
            state = {} if tabs else {"checked": ""}
            tabs.append(tag("input", type="radio", name="ranking", id=f"by-{key}", **state))
            tabs.append(tag("label", _TABS[ranking], for_=f"by-{key}", class_="tab"))
    tasks = work_ahead(lambda case: _figure(case, places[case.number], names), [*cases.values()])
    figures = tag("div", *(task.result() for task in tasks), class_="gallery")
    keys = (tag("span", kind, class_=f"key {_css(kind)}") for kind in (*KINDS, RIGHT))
    return [*tabs, tag("p", *keys), figures]


def _figure(case: Case, places: dict[str, int], names: Sequence[str]) -> Element:
    image = Image.fromarray(read_picture(case.picture))
    image.thumbnail((_SIDE, _SIDE))
    scale = _SIDE / max(image.size)
    size = max(1, round(image.width * scale)), max(1, round(image.height * scale))
    counts = Counter(pair.kind for pair in case.pairs)
    boxes = [
        _box(pair, size, names)
        for kind in (RIGHT, *KINDS)
        for pair in [pair for pair in case.pairs if pair.kind == kind][:_MOST_BOXES]
    ]
    is_crowded = counts.total() - counts[RIGHT] > _MOST_CAPTIONS
    overlay = tag(
        "svg", *boxes, viewBox=f"0 0 {size[0]} {size[1]}", class_="crowded" if is_crowded else ""
    )
    source = f"data:image/jpeg;base64,{base64.b64encode(_small_jpeg(image)).decode()}"
    drawn = tag("div", tag("img", src=source, alt=""), overlay, class_="drawn")
    keys = [
        tag("span", f"{kind}: {counts[kind]:,}", class_=f"key {_css(kind)}")
        for kind in (*KINDS, RIGHT)
        if counts[kind]
    ]
    if len(boxes) < len(case.pairs):
        keys.append(tag("span", f"({len(boxes)} are drawn)"))
    name = tag("b", shown(case.picture.name, 255), title=shown(case.picture, 1000))
    return tag(
        "figure",
        tag("label", tag("input", type="checkbox"), drawn),
        tag("figcaption", name, *keys),
        class_=" ".join(f"in-{key}" for key in places),
        style=";".join(f"--{key}:{place}" for key, place in places.items()),
    )


def _box(pair: Pair, size: tuple[int, int], names: Sequence[str]) -> Element:
    edges = np.nan_to_num(corners(pair.box, size)).clip(0, size * 2)
    left, top, right, bottom = edges.round().astype(int).tolist()
    caption = "" if pair.truth is None else names[pair.truth]
    if pair.detected is not None:
        detected = f"{names[pair.detected]} {pair.confidence:.2f}"
        caption = f"{detected}, labelled {caption}" if pair.kind == WRONG_CLASS else detected
    # A miss and a false alarm often share a place, so one is named below and the other above.
    y = min(bottom + 20, size[1] - 6) if pair.kind == MISSED else max(top - 6, 20)
    place = {"x": left} if left < size[0] * 0.6 else {"x": right, "text_anchor": "end"}
    frame = tag("rect", x=left, y=top, width=right - left, height=bottom - top)
    return tag("g", frame, tag("text", caption, y=y, **place), class_=_css(pair.kind))


def _small_jpeg(image: Image.Image) -> bytes:
    while True:
        file = io.BytesIO()
        image.save(file, "JPEG", quality=65, optimize=True)
        if file.tell() <= _MOST_JPEG_BYTES:
            return file.getvalue()
        side = max(image.size) * 0.85
        image.thumbnail((side, side))


def _css(kind: str) -> str:
    return kind.replace(" ", "-")

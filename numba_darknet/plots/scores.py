"""The pictures of `nd map --plots`: precision against recall, and the confusion matrix."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from numba_darknet.plots.charts import (
    GRID,
    INK,
    TEXT_SIZE,
    Panel,
    Points,
    round_ticks,
    save_panels,
    save_reduced,
)
from numba_darknet.plots.drawing import class_colour, legible_name

_MOST_NAMED_CURVES = 20
_MOST_MATRIX_CLASSES = 40
_LONGEST_NAME = 24
_FAINT, _BLUE = "#c3c8cf", np.array([31, 99, 196])
_MARGIN, _CELL = 400, 84


class Curve(NamedTuple):
    class_id: int
    name: str
    ap: float
    precision_curve: Sequence[float]  # at evenly spaced recalls from 0 to 1


def save_curves(path: Path, classes: Iterable[Curve], iou: float, mean_ap: float) -> None:
    """Of many classes, the weakest are named."""
    rows = sorted(classes, key=lambda row: row.ap)
    curves: list[tuple[Points, str]] = []
    legend = []
    for rank, row in reversed(list(enumerate(rows))):
        colour = _FAINT
        if rank < _MOST_NAMED_CURVES:
            colour = "#" + bytes(value * 4 // 5 for value in class_colour(row.class_id)).hex()
            legend.append((f"{row.ap:.3f}  {_short(row.name, row.class_id)}", colour))
        last = len(row.precision_curve) - 1
        curves.append(([(i / last, value) for i, value in enumerate(row.precision_curve)], colour))
    title = f"precision (up) against recall, at IoU {iou:g}: mAP {mean_ap:.3f}"
    save_panels(
        path, [Panel(title, 1000, round_ticks(1), curves, legend=legend)], 1, round_ticks(1)
    )


def save_confusion(
    path: Path,
    counts: Mapping[tuple[int | None, int | None], int],
    classes: Sequence[str],
    iou: float,
    thresh: float,
) -> None:
    """`counts` are by true and detected class, where None is no object.

    A cell's shade is its share of its row. Of many classes, those with most mistakes show.
    """
    totals: Counter[int | None] = Counter()
    mistakes: Counter[int | None] = Counter()
    for (truth, detected), count in counts.items():
        totals[truth] += count
        if truth != detected:
            mistakes.update({truth: count, detected: count})
    worst = sorted(range(len(classes)), key=lambda class_id: -mistakes[class_id])
    shown = [*sorted(worst[:_MOST_MATRIX_CLASSES]), None]

    side = _MARGIN + _CELL * len(shown) + 40
    names = Image.new("RGB", (_MARGIN, _CELL * len(shown)), "white")
    headings = names.copy()
    for index, class_id in enumerate(shown):
        name = "(nothing)" if class_id is None else _short(classes[class_id], class_id)
        text, font = legible_name(name, TEXT_SIZE)
        middle = (index + 0.5) * _CELL
        ImageDraw.Draw(names).text((_MARGIN - 14, middle), text, INK, font, anchor="rm")
        ImageDraw.Draw(headings).text((14, middle), text, INK, font, anchor="lm")
    picture = Image.new("RGB", (side, side), "white")
    picture.paste(names, (0, _MARGIN))
    picture.paste(headings.transpose(Image.Transpose.ROTATE_90), (_MARGIN, 0))

    pen, font = ImageDraw.Draw(picture), ImageFont.load_default(TEXT_SIZE)
    key = f"rows: labelled as\ncolumns: detected as\nconfidence > {thresh:g}"
    pen.multiline_text((30, 30), f"{key}\nIoU > {iou:g}", INK, font, spacing=12)
    for row, truth in enumerate(shown):
        for column, detected in enumerate(shown):
            count = counts.get((truth, detected), 0)
            share = count / max(totals[truth], 1)
            left, top = _MARGIN + column * _CELL, _MARGIN + row * _CELL
            shade = tuple(np.rint(255 + share * (_BLUE - 255)).astype(int).tolist())
            pen.rectangle((left, top, left + _CELL, top + _CELL), shade, GRID, 2)
            if count:
                text = str(count) if count < 100_000 else f"{count // 1000}k"
                centre = left + _CELL / 2, top + _CELL / 2
                pen.text(centre, text, "white" if share > 0.6 else INK, font, anchor="mm")
    save_reduced(path, picture)


def _short(name: str, class_id: int) -> str:
    name = legible_name(name, TEXT_SIZE)[0] or str(class_id)
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 3]}..."

"""Line charts, drawn with Pillow."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from numba_darknet.formats.files import atomic_write
from numba_darknet.plots.drawing import legible_name

INK, GRID = "#30343a", "#e2e5e9"
TEXT_SIZE = 26
# Drawn at twice the size and reduced, since Pillow's lines have hard edges.
_OVERSAMPLING = 2
_WIDTH, _LEFT, _RIGHT, _ABOVE, _BELOW = 1800, 150, 60, 70, 60
_LEGEND_WIDTH, _LEGEND_ROW = 520, 44

Points = Sequence[tuple[float, float]]


@dataclass(frozen=True)
class Panel:
    title: str
    height: int
    ticks: list[float]  # the first and the last bound the axis
    curves: list[tuple[Points, str]]  # each with its colour
    scale: Callable[[float], float] = float
    marked: bool = False
    legend: Sequence[tuple[str, str]] = ()  # texts and colours


def save_panels(path: Path, panels: Sequence[Panel], x_end: float, x_ticks: list[float]) -> None:
    """One above the other, on an axis from 0 to `x_end`."""
    height = sum(_ABOVE + panel.height + _BELOW for panel in panels)
    picture = Image.new("RGB", (_WIDTH, height), "white")
    top = 0
    for panel in panels:
        _draw(ImageDraw.Draw(picture), panel, top + _ABOVE, x_end, x_ticks)
        top += _ABOVE + panel.height + _BELOW
    save_reduced(path, picture)


def save_reduced(path: Path, picture: Image.Image) -> None:
    with atomic_write(path, marked=True) as file:
        picture.reduce(_OVERSAMPLING).save(file, "PNG", compress_level=3)


def round_ticks(highest: float) -> list[float]:
    """At most six round numbers from 0 to `highest` or just beyond."""
    if highest <= 0:
        return [0, 1]
    unit = 10.0 ** math.floor(math.log10(highest / 5))
    step = next(unit * factor for factor in (1, 2, 5, 10) if 5 * unit * factor >= highest * 0.999)
    return [step * index for index in range(math.ceil(highest * 0.999 / step) + 1)]


def _draw(
    pen: ImageDraw.ImageDraw, panel: Panel, top: int, x_end: float, x_ticks: list[float]
) -> None:
    font = ImageFont.load_default(TEXT_SIZE)
    right, bottom = _WIDTH - (_LEGEND_WIDTH if panel.legend else _RIGHT), top + panel.height
    low, high = panel.scale(panel.ticks[0]), panel.scale(panel.ticks[-1])

    def across(value: float) -> float:
        return _LEFT + (right - _LEFT) * value / x_end

    def down(value: float) -> float:
        return bottom - panel.height * (panel.scale(value) - low) / (high - low)

    pen.text((_LEFT, top - 16), panel.title, INK, font, anchor="ld")
    for tick in panel.ticks:
        pen.line((_LEFT, down(tick), right, down(tick)), GRID, 2)
        pen.text((_LEFT - 14, down(tick)), f"{tick:g}", INK, font, anchor="rm")
    for tick in x_ticks:
        if tick <= x_end:
            pen.line((across(tick), top, across(tick), bottom), GRID, 2)
            pen.text((across(tick), bottom + 10), f"{tick:,.10g}", INK, font, anchor="ma")
    for points, colour in panel.curves:
        line = [(across(x), down(y)) for x, y in points]
        pen.line(line, colour, 4)
        for centre_x, centre_y in line if panel.marked else []:
            pen.ellipse((centre_x - 7, centre_y - 7, centre_x + 7, centre_y + 7), colour)
    for row, (text, colour) in enumerate(panel.legend):
        middle = top + 16 + row * _LEGEND_ROW
        pen.line((right + 30, middle, right + 70, middle), colour, 8)
        text, legible_font = legible_name(text, TEXT_SIZE)
        pen.text((right + 84, middle), text, INK, legible_font, anchor="lm")

"""chart.png: loss, validation score and learning rate against the iteration."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from numba_darknet.formats.files import atomic_write
from numba_darknet.training.history import History, Metric, Record

# Drawn at twice the size and reduced, since Pillow's lines have hard edges.
_OVERSAMPLING = 2
_WIDTH, _LEFT, _RIGHT, _ABOVE, _BELOW = 1800, 150, 60, 70, 60
_MOST_POINTS = 1500
_INK, _GRID = "#30343a", "#e2e5e9"

_Points = Sequence[tuple[int, float]]


@dataclass(frozen=True)
class _Panel:
    title: str
    height: int
    ticks: list[float]  # the first and the last bound the axis
    curves: list[tuple[_Points, str]]
    scale: Callable[[float], float] = float
    marked: bool = False


def save_chart(path: Path, history: History, last_iteration: int) -> None:
    panels = _panels(history.records, history.metric)
    height = sum(_ABOVE + panel.height + _BELOW for panel in panels)
    picture = Image.new("RGB", (_WIDTH, height), "white")
    top = 0
    for panel in panels:
        _draw(ImageDraw.Draw(picture), panel, top + _ABOVE, last_iteration)
        top += _ABOVE + panel.height + _BELOW
    with atomic_write(path) as file:
        picture.reduce(_OVERSAMPLING).save(file, "PNG", compress_level=3)


def _panels(records: Sequence[Record], metric: Metric) -> list[_Panel]:
    shown = [*records[:: 1 + len(records) // _MOST_POINTS], records[-1]]
    losses = [(record.iteration, record.loss) for record in shown if record.loss > 0]
    averages = [(r.iteration, r.average_loss) for r in shown if r.average_loss > 0]
    rates = [(record.iteration, record.learning_rate) for record in shown]
    scores = [(record.iteration, record.score) for record in records if record.score is not None]

    title = f"loss (average {records[-1].average_loss:.4g})"
    ticks = _powers_of_ten([loss for _, loss in [*losses, *averages]] or [1])
    panels = [_Panel(title, 560, ticks, [(losses, "#b5cff0"), (averages, "#1f63c4")], math.log10)]
    if values := [score for _, score in scores if math.isfinite(score)]:
        title = f"{metric.title} (best {metric.best(values):.3f})"
        ticks = _round_ticks(1 if metric.is_share else max(values))
        panels.append(_Panel(title, 320, ticks, [(scores, "#c8372d")], marked=True))
    ticks = _round_ticks(max(rate for _, rate in rates))
    return [*panels, _Panel("learning rate", 220, ticks, [(rates, "#2b8a4b")])]


def _powers_of_ten(values: list[float]) -> list[float]:
    lowest = math.floor(math.log10(min(values)))
    highest = max(math.ceil(math.log10(max(values))), lowest + 1)
    return [10.0**power for power in range(lowest, highest + 1)]


def _round_ticks(highest: float) -> list[float]:
    """At most six round numbers from 0 to `highest` or just beyond."""
    if highest <= 0:
        return [0, 1]
    unit = 10.0 ** math.floor(math.log10(highest / 5))
    step = next(unit * factor for factor in (1, 2, 5, 10) if 5 * unit * factor >= highest * 0.999)
    return [step * index for index in range(math.ceil(highest * 0.999 / step) + 1)]


def _draw(pen: ImageDraw.ImageDraw, panel: _Panel, top: int, last_iteration: int) -> None:
    font = ImageFont.load_default(26)
    right, bottom = _WIDTH - _RIGHT, top + panel.height
    low, high = panel.scale(panel.ticks[0]), panel.scale(panel.ticks[-1])

    def across(iteration: float) -> float:
        return _LEFT + (right - _LEFT) * iteration / last_iteration

    def down(value: float) -> float:
        return bottom - panel.height * (panel.scale(value) - low) / (high - low)

    pen.text((_LEFT, top - 16), panel.title, _INK, font, anchor="ld")
    for tick in panel.ticks:
        pen.line((_LEFT, down(tick), right, down(tick)), _GRID, 2)
        pen.text((_LEFT - 14, down(tick)), f"{tick:g}", _INK, font, anchor="rm")
    for tick in _round_ticks(max(last_iteration, 5)):
        if tick <= last_iteration:
            pen.line((across(tick), top, across(tick), bottom), _GRID, 2)
            pen.text((across(tick), bottom + 10), f"{tick:,.0f}", _INK, font, anchor="ma")
    for points, colour in panel.curves:
        line = [(across(iteration), down(value)) for iteration, value in points]
        pen.line(line, colour, 4)
        for centre_x, centre_y in line if panel.marked else []:
            pen.ellipse((centre_x - 7, centre_y - 7, centre_x + 7, centre_y + 7), colour)

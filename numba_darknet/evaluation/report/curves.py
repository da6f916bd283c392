"""Precision, recall and F1 against the confidence threshold, as SVG."""

from xml.etree.ElementTree import Element

import numpy as np

from numba_darknet.evaluation.report.markup import tag
from numba_darknet.evaluation.thresholds import THRESHOLDS, Sweep
from numba_darknet.postprocess.overlap import Floats

_WIDTH, _HEIGHT = 600, 280


def chart(sweep: Sweep) -> Element:
    axes = []
    for tenth in range(11):
        x, y, label = _WIDTH * tenth // 10, _HEIGHT * (10 - tenth) // 10, f"{tenth / 10:g}"
        axes.append(tag("text", label, x=x, y=_HEIGHT + 18, text_anchor="middle"))
        if tenth % 2 == 0:
            axes.append(tag("line", x1=0, x2=_WIDTH, y1=y, y2=y, class_="grid"))
            axes.append(tag("text", label, x=-8, y=y + 4, text_anchor="end"))
    title = tag("text", "confidence threshold", x=_WIDTH // 2, y=_HEIGHT + 38, text_anchor="middle")
    box = f"-36 -12 {_WIDTH + 50} {_HEIGHT + 58}"
    return tag("svg", *axes, title, *_lines(sweep), viewBox=box, class_="chart")


def small_chart(sweep: Sweep) -> Element:
    box = f"0 -14 {_WIDTH} {_HEIGHT + 28}"
    return tag("svg", *_lines(sweep), viewBox=box, preserveAspectRatio="none", class_="small")


def legend() -> Element:
    keys = {"precision": "precision", "recall": "recall", "f1": "F1", "best": "best threshold"}
    return tag("p", *(tag("span", text, class_=f"key {key}") for key, text in keys.items()))


def _lines(sweep: Sweep) -> list[Element]:
    detecting = np.count_nonzero(sweep.tp + sweep.fp)  # beyond, precision has no value
    curves = {"precision": sweep.precision[:detecting], "recall": sweep.recall, "f1": sweep.f1}
    lines = [tag("polyline", points=_points(values), class_=key) for key, values in curves.items()]
    if sweep.best_thresh is not None:
        x = round(_WIDTH * sweep.best_thresh)
        lines.append(tag("line", x1=x, x2=x, y1=0, y2=_HEIGHT, class_="best"))
    return lines


def _points(values: Floats) -> str:
    pairs = zip(THRESHOLDS * _WIDTH, (1 - values) * _HEIGHT, strict=False)
    return " ".join(f"{x:.0f},{y:.0f}" for x, y in pairs)

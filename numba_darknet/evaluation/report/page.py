"""The report's sections, and its files."""

from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, tostring

from numba_darknet.evaluation.details import FullEvaluation
from numba_darknet.evaluation.mean_ap import Tally
from numba_darknet.evaluation.report import curves
from numba_darknet.evaluation.report.gallery import gallery
from numba_darknet.evaluation.report.markup import Content, percent, shown, table, tag
from numba_darknet.evaluation.report.matrix import confusion_matrix
from numba_darknet.evaluation.report.mistakes import Mistakes
from numba_darknet.evaluation.thresholds import Sweep
from numba_darknet.formats.files import atomic_write

_MOST_CLASS_ROWS = 2000
_MOST_CLASS_CHARTS = 200
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_SIDES = {
    "small": "up to 32 x 32",
    "medium": "32 x 32 to 96 x 96",
    "large": "from 96 x 96",
}


class ReportFiles(NamedTuple):
    page: Path
    mistakes: Path

    @staticmethod
    def within(folder: Path, prefix: str = "") -> "ReportFiles":
        return ReportFiles(folder / f"{prefix}report.html", folder / f"{prefix}mistakes.csv")


def save_report(
    target: ReportFiles, weights: Path, result: FullEvaluation, tally: Tally, mistakes: Mistakes
) -> None:
    names, title = [shown(row.name) for row in result.classes], shown(weights.name, 255)
    overall, sweeps = tally.sweeps()
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=_POLICY),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", f"Evaluation of {title}"),
        tag("style", files(__package__).joinpath("style.css").read_text("utf-8")),
    )
    body = tag(
        "body",
        tag("h1", title),
        *_summary(result),
        _threshold_section(overall),
        _class_section(result, sweeps),
        _size_section(result),
        _confusion_section(result, names),
        _gallery_section(result, mistakes, names, target.mistakes),
    )
    text = tostring(tag("html", head, body, lang="en"), "unicode", "html")
    for path, content in zip(
        target, (f"<!DOCTYPE html>\n{text}\n".encode(), mistakes.as_csv()), strict=True
    ):
        with atomic_write(path, marked=True) as file:
            file.write(content)


def _summary(result: FullEvaluation) -> list[Element]:
    sampling = f", {result.points} points" if result.points else ""
    figures = {
        f"mAP@{result.iou:g}{sampling}": percent(result.map),
        "AP@0.5:0.95": percent(result.map_50_95),
        "best threshold": _fraction(result.best_thresh),
        "F1 at that threshold": _fraction(result.best_f1),
    }
    tiles = (tag("div", tag("b", value), label) for label, value in figures.items())
    scope = (
        f"Pictures: {result.images:,}. Labelled objects: {result.tp + result.fn:,}. A detection is "
        f"right if it has the label's class and overlaps it with an IoU above {result.iou:g}."
    )
    counts = (
        f"Above confidence {result.thresh:g}: precision {result.precision:.2f}, recall "
        f"{result.recall:.2f}, F1 {result.f1:.2f} (TP {result.tp}, FP {result.fp}, FN {result.fn})."
    )
    return [tag("p", scope), tag("div", *tiles, id="figures"), tag("p", counts)]


def _threshold_section(sweep: Sweep) -> Element:
    advice: list[Content] = ["The model finds no labelled object at any threshold."]
    if (best := sweep.best) is not None:
        advice = [
            "F1 is highest with ",
            tag("code", f"--thresh {sweep.best_thresh:g}"),
            f". Then {sweep.precision[best]:.0%} of the detections are right (precision), and "
            f"{sweep.recall[best]:.0%} of the objects are found (recall). Go lower if a miss "
            "costs you more than a false alarm, and higher if it costs less.",
        ]
    parts = tag("p", *advice), curves.legend(), curves.chart(sweep)
    return _section("Which threshold to use", *parts)


def _class_section(result: FullEvaluation, sweeps: Sequence[Sweep]) -> Element:
    weakest = sorted(result.classes, key=lambda row: (not row.truths, row.ap))
    rows = []
    for rank, row in enumerate(weakest[:_MOST_CLASS_ROWS]):
        sweep = sweeps[row.class_id]
        best, is_drawn = sweep.best, row.truths and rank < _MOST_CLASS_CHARTS
        at_best = (None if best is None else y[best] for y in (sweep.precision, sweep.recall))
        scores = f"{row.truths:,}", percent(row.ap), percent(row.ap_50_95)
        choice = map(_fraction, (row.best_thresh, *at_best, row.best_f1))
        chart = curves.small_chart(sweep) if is_drawn else ""
        rows.append((shown(row.name, 100), *scores, *choice, chart))
    headings = "class", "objects", "AP", "AP@0.5:0.95", "best threshold", "precision", "recall"
    listed = table((*headings, "F1", "thresholds 0 to 1"), rows, id="classes")
    note = "The weakest class is first. Precision, recall and F1 are at the class's best threshold."
    if absent := sum(not row.truths for row in weakest):
        note += f" Classes without a labelled object count as 0 in the mAP; there are {absent:,}."
    if len(rows) < len(weakest):
        note += f" Only {len(rows):,} classes are listed; nd map --json has all."
    return _section("Classes", tag("p", note), tag("div", listed, class_="scroll tall"))


def _size_section(result: FullEvaluation) -> Element:
    rows = [
        (
            row["size"],
            _SIDES[row["size"]],
            f"{row['truths']:,}",
            percent(row["ap_50"]),
            percent(row["ap_50_95"]),
        )
        for row in result.sizes
    ]
    listed = table(("size", "area in pixels", "objects", "AP@0.5", "AP@0.5:0.95"), rows, id="sizes")
    note = (
        "These are COCO's sizes and rules, in the pixels of the original picture. If small objects "
        "score much lower, try a larger network input, or --tiles."
    )
    return _section("AP by object size", tag("p", note), tag("div", listed, class_="scroll"))


def _confusion_section(result: FullEvaluation, names: Sequence[str]) -> Element:
    note = (
        f"Detections above confidence {result.thresh:g}. The last column counts the misses, and "
        "the last row the false alarms. A cell's shade is its share of the row."
    )
    return _section("Confusion matrix", tag("p", note), *confusion_matrix(result.confusion, names))


def _gallery_section(
    result: FullEvaluation, mistakes: Mistakes, names: Sequence[str], csv: Path
) -> Element:
    above = f"above confidence {result.thresh:g}"
    if not mistakes.pictures:
        return _section("The worst pictures", tag("p", f"No picture has a mistake {above}."))
    note = (
        f"Pictures with a mistake {above}: {mistakes.pictures:,} of {result.images:,}. "
        f"{shown(csv.name, 255)}, beside this page, lists every mistake. A confident false alarm "
        "or wrong class often shows a missing or wrong label. A miss with a false alarm on top is "
        "a box that fits badly. Click a picture to enlarge it, and point at a box for its class."
    )
    return _section("The worst pictures", tag("p", note), *gallery(mistakes, names))


def _section(title: str, *parts: Element) -> Element:
    return tag("section", tag("h2", title), *parts)


def _fraction(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"

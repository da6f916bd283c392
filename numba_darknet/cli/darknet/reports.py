"""Scores and anchors as Darknet prints and saves them."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.console import Console

from numba_darknet.cli.output import printable
from numba_darknet.formats.files import atomic_write

if TYPE_CHECKING:
    from numba_darknet.evaluation.accuracy import Accuracy
    from numba_darknet.evaluation.mean_ap import Evaluation
    from numba_darknet.project.anchors import Anchors

ANCHOR_FILES = "anchors.txt", "counters_per_class.txt"
_MOST_CELLS = 32  # a width up to this counts the cells of a [region], not pixels


def show_evaluation(result: "Evaluation", console: Console) -> None:
    lines = [
        f"class_id = {row.class_id}, name = {row.name}, ap = {row.ap:.2%}   "
        f"\t (TP = {row.tp}, FP = {row.fp}) "
        for row in result.classes
    ]
    above = f" for conf_thresh = {result.thresh:.2f},"
    method = "Area-Under-Curve for each unique Recall"
    if result.points:
        method = f"{result.points} Recall-points"
    _show(
        console,
        *lines,
        "",
        f"{above} precision = {result.precision:.2f}, recall = {result.recall:.2f}, "
        f"F1-score = {result.f1:.2f} ",
        f"{above} TP = {result.tp}, FP = {result.fp}, FN = {result.fn}, "
        f"average IoU = {100 * result.average_iou:.2f} % ",
        "",
        f" IoU threshold = {100 * result.iou:2.0f} %, used {method} ",
        f" mean average precision (mAP@{result.iou:.2f}) = {result.map:f}, "
        f"or {100 * result.map:.2f} % ",
    )


def show_accuracy(result: "Accuracy", console: Console) -> None:
    """The last of the running totals that Darknet prints."""
    _show(console, f"{result.images - 1}: top 1: {result.top1:f}, top {result.k}: {result.topk:f}")


def save_anchors(found: "Anchors", width: int, counts: Sequence[int], console: Console) -> None:
    """Writes `ANCHOR_FILES` into the current folder."""
    form, least = ("3.0f", 1.0) if width > _MOST_CELLS else (".4f", 1e-4)
    anchors = ", ".join(f"{w:{form}},{h:{form}}" for w, h in found.sizes.clip(least))
    counters = f"counters_per_class = {', '.join(map(str, counts))}"
    for name, text in zip(ANCHOR_FILES, (anchors, counters), strict=True):
        with atomic_write(name, marked=True) as file:
            file.write(text.encode())
    _show(
        console,
        counters,
        "",
        f" avg IoU = {100 * found.mean_iou:.2f} % ",
        "",
        "Saving anchors to the file: anchors.txt ",
        f"anchors = {anchors}",
    )


def _show(console: Console, *lines: str) -> None:
    print(printable("\n".join(lines)), file=console.file)  # Rich would turn tabs into spaces

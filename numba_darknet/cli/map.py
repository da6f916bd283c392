"""`nd map`: a detector's mean average precision."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console

from numba_darknet.cli import options
from numba_darknet.cli.classify import show_accuracy
from numba_darknet.cli.darknet import line_of, reports
from numba_darknet.cli.output import plain_table, printable, progress_bar, results_console

if TYPE_CHECKING:
    from numba_darknet.evaluation.details import FullEvaluation


@options.infers
def mean_average_precision(
    context: typer.Context,
    data: options.DataArgument,
    cfg: options.CfgArgument,
    weights: options.WeightsArgument,
    iou: Annotated[
        float, options.fraction_option("--iou", help="The overlap that makes a detection right.")
    ] = 0.5,
    points: Annotated[
        int,
        typer.Option(
            "--points", metavar="0|11|101", help="0: area under the curve; 11: VOC 2007; 101: COCO."
        ),
    ] = 0,
    thresh: Annotated[
        float,
        options.fraction_option(
            "--thresh", help="The confidence for precision, recall and counts."
        ),
    ] = 0.25,
    letterbox: options.Letterbox = None,
    tiles: options.Tiles = False,
    json: options.Json = None,
    report: Annotated[
        Path | None,
        typer.Option(
            "--report", metavar="DIR", help="Write a web page on thresholds and the worst pictures."
        ),
    ] = None,
    plots: Annotated[
        Path | None,
        typer.Option(
            "--plots", metavar="DIR", help="Draw precision-recall curves and a confusion matrix."
        ),
    ] = None,
    coco_results: Annotated[
        Path | None,
        typer.Option("--coco-results", metavar="FILE", help="Write the detections as COCO's JSON."),
    ] = None,
    coco_annotations: Annotated[
        Path | None,
        typer.Option(
            "--coco-annotations", metavar="FILE", help="A COCO file whose ids those results use."
        ),
    ] = None,
    overwrite: options.Overwrite = False,
    *,
    computing: options.InferenceOptions,
) -> None:
    """Score a detector or a classifier on the validation pictures of a .data file."""
    from numba_darknet.evaluation.accuracy import Accuracy
    from numba_darknet.evaluation.report.page import ReportFiles
    from numba_darknet.evaluation.validation import evaluate

    bar = progress_bar()
    task = bar.add_task("Scoring")

    def advance(done: int, total: int) -> None:
        bar.update(task, completed=done, total=total)
        bar.start()  # only now, as compiling has a progress line of its own

    try:
        result = evaluate(
            data,
            cfg,
            weights,
            iou=iou,
            points=points,
            thresh=thresh,
            letterbox=letterbox,
            tiles=tiles,
            json=json,
            report=report,
            plots=plots,
            coco_results=coco_results,
            coco_annotations=coco_annotations,
            overwrite=overwrite,
            _on_picture=advance,
            **computing,
        )
    finally:
        bar.stop()
    console, is_darknets = results_console(json), line_of(context).is_darknets
    if isinstance(result, Accuracy):
        (reports.show_accuracy if is_darknets else show_accuracy)(result, console)
    else:
        (reports.show_evaluation if is_darknets else show_evaluation)(result, console)
    if report is not None:
        console.print(printable(f"Report: {ReportFiles.within(report).page}"))


def show_evaluation(result: "FullEvaluation", console: Console) -> None:
    table = plain_table("class", "name", "AP", "AP@0.5:0.95", "truths", "TP", "FP")
    for row in result.classes:
        counts = map(str, (row.truths, row.tp, row.fp))
        strict = "-" if row.ap_50_95 is None else f"{row.ap_50_95:.2%}"
        table.add_row(str(row.class_id), printable(row.name), f"{row.ap:.2%}", strict, *counts)
    console.print(table)
    if absent := sum(not row.truths for row in result.classes):
        console.print(f"Classes without a labelled box count as 0; there are {absent}.")
    console.print(
        f"Above confidence {result.thresh:g}: precision {result.precision:.2f}, "
        f"recall {result.recall:.2f}, F1 {result.f1:.2f}, average IoU {result.average_iou:.2f} "
        f"(TP {result.tp}, FP {result.fp}, FN {result.fn})"
    )
    if result.best_thresh is not None:
        console.print(f"The best F1 is {result.best_f1:.2f}, with --thresh {result.best_thresh:g}")
    console.print(f"AP@0.5:0.95 = {result.map_50_95:.2%}, by COCO's rules")
    console.print(
        f"mAP@{result.iou:g} = {result.map:.2%} on {result.images} pictures", style="bold"
    )

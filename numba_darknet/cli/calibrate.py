"""`nd calibrate`: the file that int8 needs, and what int8 gains and costs."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console

from numba_darknet.calibration.settings import MOST_PICTURES, TOLERANCE, USUAL_PICTURES
from numba_darknet.cli import options
from numba_darknet.cli.output import command_line, printable, progress_bar, results_console
from numba_darknet.cli.sources import exit_if_unreadable
from numba_darknet.errors import Place

if TYPE_CHECKING:
    from numba_darknet.calibration.job import Report

_METRICS = {"map": "mAP@0.5", "top1": "Top-1 accuracy"}


@options.computes
def calibrate(
    cfg: options.CfgArgument,
    weights: options.WeightsArgument,
    sources: Annotated[
        list[str],
        typer.Argument(
            metavar="SOURCE",
            help="Pictures like those that the network will see; any source of nd detect.",
        ),
    ],
    out: Annotated[Path, typer.Option("--out", metavar="FILE", help="The file to write.")],
    data: Annotated[
        Path | None,
        typer.Option("--data", metavar="DATA", help="Also score on this .data file's valid list."),
    ] = None,
    max_pictures: Annotated[
        int,
        typer.Option(
            "--max-pictures",
            min=1,
            max=MOST_PICTURES,
            metavar="N",
            help="How many pictures to read at most, spread evenly over the sources.",
        ),
    ] = USUAL_PICTURES,
    tolerance: Annotated[
        float,
        options.fraction_option(
            "--tolerance", help="The mean change in confidence to allow. More puts more in int8."
        ),
    ] = TOLERANCE,
    size: options.Size = None,
    letterbox: options.Letterbox = None,
    json: options.Json = None,
    overwrite: options.Overwrite = False,
    *,
    computing: options.DeviceOptions,
) -> None:
    """Prepare a network for --precision int8, from a few of your pictures."""
    from numba_darknet.calibration import job

    if computing["precision"] not in ("fp32", "int8"):
        raise Place(f"--precision {computing['precision']}").error(
            "only int8 is calibrated.", "Leave --precision out."
        )
    bar = progress_bar()
    task = bar.add_task("")

    def advance(what: str, done: int, total: int) -> None:
        bar.update(task, description=what, completed=done, total=total)
        bar.start()

    try:
        report = job.calibrate(
            cfg,
            weights,
            sources,
            out,
            data=data,
            max_pictures=max_pictures,
            tolerance=tolerance,
            size=options.parse_size(size),
            letterbox=letterbox,
            json=json,
            overwrite=overwrite,
            device=computing["device"],
            threads=computing["threads"],
            workspace_mb=computing["workspace_mb"],
            _on_step=advance,
        )
    finally:
        bar.stop()
    _show(report, results_console(json, out))
    exit_if_unreadable(report.unreadable, report.unreadable + report.pictures)


def _show(report: "Report", console: Console) -> None:
    ms, change, here = report.ms, report.change, len(report.int8_layers_here)
    kept = ", ".join(map(str, report.sensitive_layers)) or "none"
    console.print(printable(f"Wrote {report.calibration}. Pictures read: {report.pictures}."))
    console.print(
        f"Layers that may run in int8: {len(report.int8_layers)}, of which this processor "
        f"takes {here}. Kept in more bits, as sensitive: {kept}."
    )
    console.print(
        f"Speed: fp32 {ms['fp32']:.2f} ms, half {ms['half']:.2f} ms, int8 {ms['int8']:.2f} ms: "
        f"{report.speedup:.2f} times as fast as fp32."
    )
    if change.detections:
        console.print(
            f"Confidence of fp32's {change.detections} detections: changed by "
            f"{change.mean_change:.3f} on average, and {change.largest_change:.3f} at most; "
            f"{change.lost} lost, {change.gained} gained."
        )
    else:
        console.print(f"No detections to compare. Relative error: {change.relative_error:.1e}.")
    console.print(
        f"On other pictures, and where all those layers run in int8, expect a mean change of "
        f"{report.expected_change:.3f}."
    )
    if score := report.score:
        console.print(
            f"{_METRICS[score.metric]}: {score.fp32:.2%} in fp32, {score.int8:.2%} in int8."
        )
    if not here:
        console.print("On this processor int8 runs just as half does, which needs no calibration.")
    flags = command_line(["--precision", "int8", "--calibration", report.calibration])
    console.print(printable(f"To use it, add: {flags}"), style="bold")

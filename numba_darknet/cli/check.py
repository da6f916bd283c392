"""`nd check`: every fault in a training's input, before any time is spent on it."""

from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console

from numba_darknet.cli import options
from numba_darknet.cli.output import (
    plain_table,
    prepare_json,
    printable,
    results_console,
    show_error,
    write_json,
)
from numba_darknet.errors import DarknetError, Place, warn, without_warnings

if TYPE_CHECKING:
    from numba_darknet.project.report import ClassCount


def check(
    data: options.DataArgument,
    cfg: Annotated[
        Path | None, typer.Argument(metavar="[CFG]", help="The detector's .cfg.")
    ] = None,
    weights: Annotated[
        Path | None, typer.Argument(metavar="[WEIGHTS]", help="A backbone or a checkpoint.")
    ] = None,
    sheet: Annotated[
        Path | None,
        typer.Option(
            "--sheet", metavar="FILE", help="Draw augmented samples with their boxes (.png, .jpg)."
        ),
    ] = None,
    seed: Annotated[int, typer.Option("--seed", min=0, metavar="N", help="For the sheet.")] = 0,
    assignments: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Change a cfg key, as nd train does."),
    ] = None,
    json: options.Json = None,
    threads: options.Threads = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Report every fault in a detector's cfg, names, weights, lists, pictures and labels."""
    from numba_darknet.cli.train_display import TrainingDisplay
    from numba_darknet.formats.datafile import read_data
    from numba_darknet.formats.outputs import prepare_outputs
    from numba_darknet.project import report as reporting
    from numba_darknet.targets.cpu.machine import usable_cores
    from numba_darknet.training.settings import parse_assignments
    from numba_darknet.training.tasks.task import Request

    if assignments and cfg is None:
        raise Place("--set").error("it changes a cfg, but none is given.", "Add CFG after DATA.")
    if sheet is not None and sheet.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise Place(f"--sheet {sheet}").error("not a .png or .jpg file.", "Try sheet.jpg.")
    inputs = [data, cfg, weights]
    with suppress(DarknetError), without_warnings():  # the check itself reports these
        inputs += read_data(data).files
    prepare_outputs([sheet], [*inputs, json], flag="--sheet", overwrite=overwrite)
    prepare_json(json, *inputs, overwrite=overwrite)
    console = results_console(json)
    with TrainingDisplay(console) as display:
        request = Request(
            seed,
            validate=True,
            skip_unreadable=False,
            threads=threads or usable_cores(),
            observer=display,
        )
        report = reporting.check(data, cfg, weights, parse_assignments(assignments), request, sheet)

    for message in report.warnings:
        warn(message)
    for fault in report.faults:
        show_error(fault)
    if report.classes:
        show_classes(report.classes, console)
        console.print(
            f"{report.train_pictures:,} pictures train and {report.valid_pictures:,} validate; "
            f"the fullest has {report.most_boxes:,} boxes."
        )
    if sheet is not None:
        drawn = (
            f"Samples: {sheet}" if report.sheet else "The sheet is drawn once there is no fault."
        )
        console.print(printable(drawn))
    verdict = f"Faults: {len(report.faults):,}. Warnings: {len(report.warnings):,}."
    console.print(verdict, style="bold")
    write_json(asdict(report), json)
    if report.faults:
        raise typer.Exit(2)


def show_classes(classes: "list[ClassCount]", console: Console) -> None:
    table = plain_table("class", "name", "training boxes", "validation boxes")
    for row in classes:
        counts = f"{row.train_boxes:,}", f"{row.valid_boxes:,}"
        table.add_row(str(row.class_id), printable(row.name), *counts)
    console.print(table)

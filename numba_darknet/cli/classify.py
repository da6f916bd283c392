"""`nd classify`: the likeliest classes of pictures."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console

from numba_darknet.cli import options
from numba_darknet.cli.output import (
    above_bar,
    plain_table,
    prepare_json,
    printable,
    progress_bar,
    results_console,
    show_error,
)
from numba_darknet.cli.sources import check_sources, exit_if_unreadable, futility
from numba_darknet.errors import DarknetError
from numba_darknet.formats.growing import JsonList
from numba_darknet.formats.sources import find_pictures
from numba_darknet.postprocess.results import Label
from numba_darknet.system.background import work_ahead

if TYPE_CHECKING:
    from numba_darknet.evaluation.accuracy import Accuracy

_MOST_TABLES = 10  # more pictures than this get a line each


@options.infers
def classify(
    cfg: options.CfgArgument,
    weights: options.WeightsArgument,
    sources: Annotated[
        list[str],
        typer.Argument(metavar="SOURCE", help="Pictures, folders, wildcards or .txt lists."),
    ],
    names: Annotated[
        Path | None,
        typer.Option("--names", metavar="FILE", help="A class per line. Default: class numbers."),
    ] = None,
    top: Annotated[
        int, typer.Option("--top", min=1, metavar="K", help="How many classes for each picture.")
    ] = 5,
    json: options.Json = None,
    overwrite: options.Overwrite = False,
    *,
    computing: options.InferenceOptions,
) -> None:
    """Label whole pictures with a classifier."""
    from numba_darknet.formats.pictures import read_picture
    from numba_darknet.inference.network import load
    from numba_darknet.model.classifier import require_classifier
    from numba_darknet.model.model import read_graph
    from numba_darknet.system.interrupts import deferred_interrupts

    pictures = find_pictures(sources)
    check_sources(pictures)
    inputs = cfg, weights, names, computing["calibration"], *sources, *pictures
    prepare_json(json, *inputs, overwrite=overwrite)
    graph = read_graph(cfg)
    require_classifier(graph)
    net = load(cfg, weights, names=names, **computing)

    console, many = results_console(json), len(pictures) > _MOST_TABLES
    reads = work_ahead(lambda picture: read_picture(picture, graph.input.c, padded=True), pictures)
    is_futile, unreadable = futility(json, saves=False), 0
    with (
        deferred_interrupts() as stopped,
        closing(reads),
        JsonList(json) as records,
        progress_bar(many) as bar,
    ):
        numbered = enumerate(zip(pictures, reads, strict=True), start=1)
        for number, (picture, read) in bar.track(numbered, len(pictures), description=""):
            if stopped():
                raise KeyboardInterrupt
            records.begin()
            try:
                pixels = read.result()
            except DarknetError as error:
                show_error(error)
                unreadable += 1
                continue
            labels = net.classify(pixels, top)
            found = [asdict(label) for label in labels]
            records.add({"frame_id": number, "filename": str(picture), "labels": found})
            (_show_line if many else _show_table)(above_bar(console), picture, labels)
            if is_futile():
                break
    exit_if_unreadable(unreadable, len(pictures))


def _show_table(console: Console, picture: Path, labels: Sequence[Label]) -> None:
    console.print(printable(picture), style="bold")
    table = plain_table("class", "name", "confidence")
    for label in labels:
        table.add_row(str(label.class_id), printable(label.name), f"{label.confidence:.1%}")
    console.print(table)
    console.print()


def _show_line(console: Console, picture: Path, labels: Sequence[Label]) -> None:
    summary = ", ".join(f"{label.name} {label.confidence:.1%}" for label in labels)
    console.print(printable(f"{picture}: {summary}"))


def show_accuracy(result: "Accuracy", console: Console) -> None:
    table = plain_table("class", "name", "pictures", "top-1", f"top-{result.k}")
    for row in result.classes:
        if row.images:
            shares = f"{row.top1:.2%}", f"{row.topk:.2%}"
            table.add_row(str(row.class_id), printable(row.name), str(row.images), *shares)
    console.print(table)
    totals = f"top-1 = {result.top1:.2%}, top-{result.k} = {result.topk:.2%}"
    console.print(f"{totals} on {result.images} pictures", style="bold")

"""`nd detect`: objects in pictures."""

import time
from collections import Counter, deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console

from numba_darknet.background import work_ahead
from numba_darknet.cli import options
from numba_darknet.cli.output import (
    above_bar,
    plain_table,
    prepare_json,
    printable,
    progress_bar,
    results_console,
    show_error,
    write_json,
)
from numba_darknet.errors import DarknetError, raise_all
from numba_darknet.formats.files import exists, make_folder, missing_file
from numba_darknet.formats.names import is_hidden
from numba_darknet.formats.sources import find_pictures
from numba_darknet.results import Detection

if TYPE_CHECKING:
    from numba_darknet.network import Network

_MOST_TABLES = 10  # more pictures than this get a line each
_MOST_UNSAVED = 2


def detect(
    cfg: options.CfgArgument,
    weights: options.WeightsArgument,
    sources: Annotated[
        list[str],
        typer.Argument(metavar="SOURCE", help="Pictures, folders, wildcards or .txt lists."),
    ],
    names: Annotated[
        Path | None,
        typer.Option("--names", metavar="FILE", help="The .names file. Default: class numbers."),
    ] = None,
    thresh: Annotated[
        float, options.fraction_option("--thresh", help="The confidence that a box must exceed.")
    ] = 0.25,
    nms: Annotated[
        float,
        options.fraction_option("--nms", help="Drop boxes that overlap a better one by more."),
    ] = 0.45,
    letterbox: options.Letterbox = None,
    out: Annotated[
        Path, typer.Option("--out", metavar="DIR", help="The folder for the drawn pictures.")
    ] = Path("predictions"),
    draw: Annotated[bool, typer.Option(help="Save each picture with its boxes.")] = True,
    save_labels: Annotated[
        bool, typer.Option("--save-labels", help="Also write a label file per picture into --out.")
    ] = False,
    json: options.Json = None,
    device: options.Device = None,
    cpu: options.Cpu = False,
    gpu: options.Gpu = False,
    threads: options.Threads = None,
    precision: options.Precision = "fp32",
    workspace_mb: options.WorkspaceMb = None,
) -> None:
    """Find objects in pictures, and save the pictures with their boxes."""
    from numba_darknet import predictions
    from numba_darknet.network import load
    from numba_darknet.validation import detector_classes

    computing = options.device_options(device, cpu, gpu, threads, precision, workspace_mb)
    pictures = find_pictures(sources)
    if not any(map(exists, pictures)):
        raise_all([missing_file(picture, "a picture") for picture in pictures])
    prepare_json(json, cfg, weights, names, *sources, *pictures)
    if draw or save_labels:
        predictions.refuse_overwriting_sources(pictures, out, drawings=draw, labels=save_labels)
    net = load(cfg, weights, names=names, **computing)
    detector_classes(net, cfg)
    if draw or save_labels:
        make_folder(out)
    job = DetectionJob(net, out, results_console(json), thresh, nms, letterbox, draw, save_labels)
    try:
        job.run(pictures)
    finally:  # after Ctrl-C or a full disk, the pictures done so far still count
        if job.frames or job.unreadable:
            write_json([predictions.frame_record(*frame) for frame in job.frames], json)
    if job.unreadable:
        show_error(f"{job.unreadable} of {len(pictures)} pictures could not be read.")
        raise typer.Exit(1)


@dataclass
class DetectionJob:
    """Runs the network on one picture while threads read the next and save the last."""

    net: "Network"
    out: Path
    console: Console
    thresh: float = 0.25
    nms: float = 0.45
    letterbox: bool | None = None
    draw: bool = True
    save_labels: bool = False
    frames: list[tuple[int, Path, list[Detection]]] = field(default_factory=list)
    unreadable: int = 0

    def run(self, pictures: Sequence[Path]) -> None:
        from numba_darknet import predictions
        from numba_darknet.formats.pictures import read_picture

        channels = self.net._graph.input.c
        stems = predictions.output_stems(pictures, self.out)
        reads = work_ahead(lambda picture: read_picture(picture, channels), pictures)
        saves: deque[Future[None]] = deque()
        show = _show_table if len(pictures) <= _MOST_TABLES else _show_line
        start = time.perf_counter()
        with ThreadPoolExecutor(1) as saver, progress_bar(len(pictures) > _MOST_TABLES) as bar:
            task = bar.add_task("Detecting", total=len(pictures))
            for index, (picture, read) in enumerate(zip(pictures, reads, strict=True)):
                bar.update(task, completed=index)
                try:
                    pixels = read.result()
                except DarknetError as error:
                    show_error(error)
                    self.unreadable += 1
                    continue
                found = self.net.detect(pixels, self.thresh, self.nms, self.letterbox)
                found = [detection for detection in found if not is_hidden(detection.name)]
                self.frames.append((index + 1, picture, found))
                show(above_bar(self.console), picture, found)
                stem = stems[index]
                if self.draw:
                    saves.append(
                        saver.submit(predictions.save_drawing, stem, picture, pixels, found)
                    )
                if self.save_labels:
                    saves.append(saver.submit(predictions.save_labels, stem, found))
                while len(saves) > _MOST_UNSAVED:
                    saves.popleft().result()
            for save in saves:
                save.result()
        self._show_summary(time.perf_counter() - start)

    def _show_summary(self, seconds: float) -> None:
        if not self.frames:
            return
        objects = sum(len(found) for _, _, found in self.frames)
        saved = f" Saved in {printable(self.out)}" if self.draw or self.save_labels else ""
        self.console.print(
            f"{_count(objects, 'object')} in {_count(len(self.frames), 'picture')}, "
            f"{seconds:.2f} s.{saved}"
        )


def _show_table(console: Console, picture: Path, found: Sequence[Detection]) -> None:
    if not found:
        _show_line(console, picture, found)
        return
    console.print(f"{printable(picture)}: {_count(len(found), 'object')}", style="bold")
    table = plain_table("name", "confidence", "left", "top", "right", "bottom")
    for detection in found:
        corners = (f"{value:z.0f}" for value in detection.xyxy)
        table.add_row(printable(detection.name), f"{detection.confidence:.1%}", *corners)
    console.print(table)
    console.print()


def _show_line(console: Console, picture: Path, found: Sequence[Detection]) -> None:
    counts = Counter(detection.name for detection in found).most_common()
    summary = ", ".join(f"{name} ({count})" for name, count in counts) or "nothing detected"
    console.print(printable(f"{picture}: {summary}"))


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"

"""`nd detector valid`: the detections on the validation pictures, for VOC's or COCO's scorer."""

import time
from pathlib import Path
from typing import Annotated

import typer

from numba_darknet.cli import options
from numba_darknet.cli.detect import load_detector
from numba_darknet.cli.output import printable, progress_bar, stderr, stdout
from numba_darknet.formats.datafile import DataFile, read_data
from numba_darknet.formats.files import make_folder, plain_path
from numba_darknet.formats.lists import read_list

# Darknet's settings for this command, which differ from those of its `map`.
_LOWEST_CONFIDENCE = 0.001
_NMS = 0.6


@options.computes
def valid(
    data: options.DataArgument,
    cfg: options.CfgArgument,
    weights: options.WeightsArgument,
    name: Annotated[
        str | None,
        typer.Option("--name", metavar="NAME", help="Default: comp4_det_test_ or coco_results."),
    ] = None,
    letterbox: options.Letterbox = None,
    *,
    computing: options.DeviceOptions,
) -> None:
    """Write the detections on the validation pictures in VOC's or COCO's form."""
    from numba_darknet.formats.submissions import write_coco, write_voc
    from numba_darknet.validation import detect_all

    data_file = read_data(data)
    kind = _kind_of_results(data_file)
    pictures = read_list(data_file.require("valid"), data.parent)
    folder = plain_path(data_file.text("results") or "results")
    net = load_detector(cfg, weights, computing, data=data_file)
    make_folder(folder, "results= in the .data file")

    start = time.perf_counter()
    with progress_bar() as bar:
        task = bar.add_task("Detecting", total=len(pictures))

        def advance(done: int, _: int) -> None:
            bar.update(task, completed=done)

        found = detect_all(net, pictures, letterbox, advance, _LOWEST_CONFIDENCE, _NMS)
        results = ((pictures[index], detections, size) for index, detections, size in found)
        if kind == "coco":
            saved = folder / f"{name or 'coco_results'}.json"
            write_coco(saved, results, len(net.names))
        else:
            prefix = f"{folder / (name or 'comp4_det_test_')}"
            write_voc(prefix, results, net.names)
            saved = Path(f"{prefix}*.txt")
    stderr.print(f"Total Detection Time: {time.perf_counter() - start:f} Seconds")
    stdout.print(printable(f"Saved {saved}"))


def _kind_of_results(data: DataFile) -> str:
    kind = data.text("eval") or "voc"
    if kind in ("imagenet", "bdd", "kitti"):  # as in Darknet, any other word means voc
        raise data.place("eval").error(f"eval={kind} is not supported.", "Use voc or coco.")
    if data.text("map"):
        raise data.place("map").error("a map of classes is not supported.", "Remove the line.")
    return kind

"""`nd detector valid`: the detections on the validation pictures, for VOC's or COCO's scorer."""

import time
from pathlib import Path
from typing import Annotated

import typer

from numba_darknet.cli import options
from numba_darknet.cli.detect import load_detector
from numba_darknet.cli.output import printable, progress_bar, stderr, stdout
from numba_darknet.formats.datafile import DataFile, read_data
from numba_darknet.formats.files import plain_path
from numba_darknet.formats.lists import read_list

# Darknet's settings for this command, which differ from those of its `map`.
_LOWEST_CONFIDENCE = 0.001
_NMS = 0.6


@options.infers
def valid(
    data: options.DataArgument,
    cfg: options.CfgArgument,
    weights: options.WeightsArgument,
    name: Annotated[
        str | None,
        typer.Option("--name", metavar="NAME", help="Default: comp4_det_test_ or coco_results."),
    ] = None,
    letterbox: options.Letterbox = None,
    overwrite: options.Overwrite = False,
    *,
    computing: options.InferenceOptions,
) -> None:
    """Write the detections on the validation pictures in VOC's or COCO's form."""
    from numba_darknet.evaluation.coco_ids import darknets_ids
    from numba_darknet.evaluation.submissions import CocoResults, voc_paths, write_voc
    from numba_darknet.evaluation.validation import detect_all
    from numba_darknet.formats.outputs import prepare_outputs

    data_file = read_data(data)
    kind = _kind_of_results(data_file)
    pictures = read_list(data_file.require_valid(), data.parent)
    folder = plain_path(data_file.text("results") or "results")
    net = load_detector(cfg, weights, computing, data=data_file)
    if kind == "coco":
        listed = CocoResults(*darknets_ids(pictures, net.names), clip=True)
        paths = [saved := folder / f"{name or 'coco_results'}.json"]
    else:
        prefix = f"{folder / (name or 'comp4_det_test_')}"
        paths, saved = voc_paths(prefix, net.names), Path(f"{prefix}*.txt")
    inputs = *data_file.files, cfg, weights, computing["calibration"]
    prepare_outputs(paths, inputs, flag="-out or results= in the .data file", overwrite=overwrite)

    start = time.perf_counter()
    with progress_bar() as bar:
        task = bar.add_task("Detecting", total=len(pictures))

        def advance(done: int, _: int) -> None:
            bar.update(task, completed=done)

        results = detect_all(net, pictures, letterbox, advance, _LOWEST_CONFIDENCE, _NMS)
        if kind == "coco":
            for result in results:
                listed.add(*result)
            listed.save(saved)
        else:
            write_voc(paths, pictures, results)
    stderr.print(f"Total Detection Time: {time.perf_counter() - start:f} Seconds")
    stdout.print(printable(f"Saved {saved}"))


def _kind_of_results(data: DataFile) -> str:
    kind = data.text("eval") or "voc"
    if kind in ("imagenet", "bdd", "kitti"):  # as in Darknet, any other word means voc
        raise data.place("eval").error(f"eval={kind} is not supported.", "Use voc or coco.")
    if data.text("map"):
        raise data.place("map").error("a map of classes is not supported.", "Remove the line.")
    return kind

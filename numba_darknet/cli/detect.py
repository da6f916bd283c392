"""`nd detect`: objects in pictures, videos and what a camera sees."""

from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from numba_darknet.cli import options
from numba_darknet.cli.darknet import line_of
from numba_darknet.cli.output import prepare_json, results_console
from numba_darknet.cli.sources import check_sources, exit_if_unreadable, futility
from numba_darknet.formats.files import make_folder
from numba_darknet.formats.growing import JsonList
from numba_darknet.video.sources import file_of, find_sources

if TYPE_CHECKING:
    from numba_darknet.formats.datafile import DataFile
    from numba_darknet.inference.network import Network


@options.infers
def detect(
    context: typer.Context,
    cfg: options.CfgArgument,
    weights: options.WeightsArgument,
    sources: Annotated[
        list[str],
        typer.Argument(
            metavar="SOURCE",
            help="Pictures, videos, folders, wildcards or .txt lists; or camera:N, or rtsp://...",
        ),
    ],
    names: Annotated[
        Path | None,
        typer.Option("--names", metavar="FILE", help="The .names file. Default: class numbers."),
    ] = None,
    thresh: options.Thresh = 0.25,
    nms: Annotated[
        float,
        options.fraction_option("--nms", help="Drop boxes that overlap a better one by more."),
    ] = 0.45,
    letterbox: options.Letterbox = None,
    out: Annotated[
        Path, typer.Option("--out", metavar="DIR", help="The folder for what is drawn.")
    ] = Path("predictions"),
    draw: Annotated[bool, typer.Option(help="Save each picture and video with its boxes.")] = True,
    save_labels: Annotated[
        bool,
        typer.Option("--save-labels", help="Write a label file per picture or frame into --out."),
    ] = False,
    json: options.Json = None,
    overwrite: options.Overwrite = False,
    time_limit: options.TimeLimit = None,
    *,
    computing: options.InferenceOptions,
) -> None:
    """Find objects in pictures, videos or a camera's view, and save them with their boxes."""
    from numba_darknet.cli.darknet.detections import DetectionLines
    from numba_darknet.cli.detect_display import DetectionDisplay
    from numba_darknet.inference.detection_job import DetectionJob
    from numba_darknet.inference.predictions import check_saved_files, plan_items, saved_files

    found = find_sources(sources, out)
    check_sources(found)
    items = plan_items(found, out, drawings=draw, labels=save_labels)
    inputs = cfg, weights, names, computing["calibration"], *sources
    check_saved_files(items, inputs, flag="--out", overwrite=overwrite)
    prepare_json(json, *inputs, *map(file_of, found), *saved_files(items), overwrite=overwrite)
    net = load_detector(cfg, weights, computing, names)
    if saving := draw or save_labels:
        make_folder(out)
    only_pictures = all(isinstance(source, Path) for source in found)
    with (
        nullcontext(DetectionLines(True, json))
        if "-ext_output" in line_of(context).flags
        else DetectionDisplay(results_console(json), items, out if saving else None) as display,
        JsonList(json, one_per_line=not only_pictures) as records,
    ):
        job = DetectionJob(
            net,
            display,
            records,
            thresh,
            nms,
            letterbox,
            time_limit,
            overwrite=overwrite,
            is_futile=futility(json, saving, is_live=file_of(found[0]) is None),
        )
        job.run(items)
    exit_if_unreadable(job.unreadable, len(items), "pictures" if only_pictures else "sources")


def load_detector(
    cfg: Path,
    weights: Path,
    computing: options.InferenceOptions,
    names: Path | None = None,
    data: "DataFile | None" = None,
) -> "Network":
    from numba_darknet.inference.network import load

    net = load(cfg, weights, names=names, **computing)
    classes = net.engine.graph.require_detector()
    if data:
        net.names = data.class_names(classes, cfg)
    return net

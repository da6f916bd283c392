"""`nd detector`: Darknet's commands for detectors."""

from collections.abc import Sequence
from itertools import chain, count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from numba_darknet.cli import options
from numba_darknet.cli.anchors import anchors
from numba_darknet.cli.darknet import line_of
from numba_darknet.cli.darknet.typed_paths import Picture, pictures_asked_for
from numba_darknet.cli.darknet.valid import valid
from numba_darknet.cli.detect import load_detector
from numba_darknet.cli.map import mean_average_precision
from numba_darknet.cli.model_names import ModelCommand
from numba_darknet.cli.output import prepare_json, stderr
from numba_darknet.cli.sources import check_sources, exit_if_unreadable, futility
from numba_darknet.cli.train import train
from numba_darknet.errors import DarknetError, Place
from numba_darknet.formats.datafile import read_data
from numba_darknet.formats.files import StrPath, exists, make_folder
from numba_darknet.formats.growing import JsonList
from numba_darknet.formats.outputs import is_replaceable, refuse_losses
from numba_darknet.video.sources import Camera, Video, file_of, live_source

if TYPE_CHECKING:
    from numba_darknet.inference.network import Network

_DRAWING = Path("predictions.jpg")
_SPARE_LABELS = Path("predictions")
_ELSEWHERE = "nd detect --out"
_COCO_DATA = Path("cfg/coco.data")

SaveLabels = Annotated[
    bool, typer.Option("--save-labels", help="Write the picture's label file, if it has none.")
]

group = typer.Typer(
    no_args_is_help=True, help="Darknet's detector train, test, map, valid, demo and calc_anchors."
)
group.command("train", cls=ModelCommand)(train)
group.command("map", cls=ModelCommand)(mean_average_precision)
group.command("valid", cls=ModelCommand)(valid)
group.command("calc_anchors", cls=ModelCommand)(anchors)


@group.command("test", cls=ModelCommand)
@options.infers
def on_pictures(
    context: typer.Context,
    data: options.DataArgument,
    cfg: options.CfgArgument,
    weights: options.WeightsArgument,
    picture: Picture = None,
    thresh: options.Thresh = 0.25,
    letterbox: options.Letterbox = None,
    save_labels: SaveLabels = False,
    json: options.Json = None,
    overwrite: options.Overwrite = False,
    *,
    computing: options.InferenceOptions,
) -> None:
    """Print a picture's objects, and draw them into predictions.jpg."""
    check_sources([] if picture is None else [Path(picture)])
    data_file = read_data(data)
    _prepare(
        json, [data, data_file.names, cfg, weights, computing["calibration"], picture], overwrite
    )
    net = load_detector(cfg, weights, computing, data=data_file)
    _answer(context, net, picture, thresh, letterbox, save_labels, json)


@group.command("detect", cls=ModelCommand, hidden=True)  # where Darknet's `detect` is sent
@options.infers
def detect(
    context: typer.Context,
    cfg: options.CfgArgument,
    weights: options.WeightsArgument,
    picture: Picture = None,
    thresh: options.Thresh = 0.25,
    letterbox: options.Letterbox = None,
    save_labels: SaveLabels = False,
    json: options.Json = None,
    overwrite: options.Overwrite = False,
    *,
    computing: options.InferenceOptions,
) -> None:
    check_sources([] if picture is None else [Path(picture)])
    _prepare(json, [_COCO_DATA, cfg, weights, computing["calibration"], picture], overwrite)
    net = load_detector(cfg, weights, computing)
    if exists(_COCO_DATA):
        try:
            net.names = read_data(_COCO_DATA).class_names(len(net.names), cfg)
        except DarknetError as error:  # the user has not named this file
            Place(_COCO_DATA).warn(f"its names are not used: {str(error).splitlines()[0]}")
    _answer(context, net, picture, thresh, letterbox, save_labels, json)


def _prepare(json: str | None, inputs: Sequence[StrPath | None], overwrite: bool) -> None:
    refuse_losses([_DRAWING], inputs, flag=_ELSEWHERE, overwrite=overwrite)
    prepare_json(json, *inputs, _DRAWING, flag="-out", overwrite=overwrite)


def _answer(
    context: typer.Context,
    net: "Network",
    picture: str | None,
    thresh: float,
    letterbox: bool | None,
    save_labels: bool,
    json: str | None,
) -> None:
    from numba_darknet.cli.darknet.detections import DetectionLines
    from numba_darknet.inference.detection_job import DetectionJob
    from numba_darknet.inference.predictions import Item

    lines = DetectionLines("-ext_output" in line_of(context).flags, json)
    asked = 0
    saved: set[Path] = set()
    with JsonList(json) as records:
        job = DetectionJob(net, lines, records, thresh, letterbox=letterbox, overwrite=True)
        for text, path in pictures_asked_for(picture, lines.stream):
            asked += 1
            refuse_losses([_DRAWING], [path], flag=_ELSEWHERE, overwrite=True)
            labels = _free_label_file(path, saved) if save_labels and exists(path) else None
            job.run([Item(path, _DRAWING, labels, title=text)])
            if futility(json, save_labels)():
                break
    exit_if_unreadable(job.unreadable, asked)


def _free_label_file(picture: Path, saved: set[Path]) -> Path:
    """Darknet overwrites the picture's label file, which may be the ground truth."""
    from numba_darknet.formats.labels import label_path

    own = label_path(picture)
    spares = (_SPARE_LABELS / f"{own.stem}{f'-{n}' if n > 1 else ''}.txt" for n in count(1))
    path = next(one for one in chain([own], spares) if one not in saved and is_replaceable(one))
    if path != own:
        Place(own).warn(f"it exists and is kept; the new labels are in {_SPARE_LABELS}.")
        make_folder(_SPARE_LABELS)
    saved.add(path)
    return path


@group.command("demo", cls=ModelCommand)
@options.infers
def demo(
    context: typer.Context,
    data: options.DataArgument,
    cfg: options.CfgArgument,
    weights: options.WeightsArgument,
    video: Annotated[
        str | None,
        typer.Argument(metavar="[VIDEO]", help="A file or an address. Default: a camera."),
    ] = None,
    camera: Annotated[int, typer.Option("--camera", min=0, metavar="N", help="Its number.")] = 0,
    thresh: options.Thresh = 0.25,
    letterbox: options.Letterbox = None,
    out_video: Annotated[
        Path | None, typer.Option("--out-video", metavar="FILE", help="Save the drawn video.")
    ] = None,
    stills: Annotated[
        str | None,
        typer.Option("--stills", metavar="PREFIX", help="Save each frame as PREFIX_00000001.jpg."),
    ] = None,
    boxes: Annotated[bool, typer.Option(help="Draw the boxes into what is saved.")] = True,
    json: options.Json = None,
    overwrite: options.Overwrite = False,
    time_limit: options.TimeLimit = None,
    *,
    computing: options.InferenceOptions,
) -> None:
    """Print the objects in each frame of a video or a camera."""
    from numba_darknet.cli.darknet.detections import DetectionLines
    from numba_darknet.inference.detection_job import DetectionJob
    from numba_darknet.inference.predictions import Item, check_saved_files

    source = Camera(camera) if video is None else live_source(video) or Video(Path(video))
    check_sources([source])
    data_file, item = read_data(data), Item(source, out_video, stills=stills)
    inputs = data, data_file.names, cfg, weights, computing["calibration"], file_of(source)
    flag = "-out_filename" if out_video else "-prefix"
    check_saved_files([item], inputs, flag=flag, overwrite=overwrite)
    prepare_json(json, *inputs, out_video, flag="-json_file_output", overwrite=overwrite)
    if out_video:
        from numba_darknet.video.writing import check_video_name

        check_video_name(out_video)
        make_folder(out_video.parent, "-out_filename")
    if stills:
        make_folder(Path(f"{stills}_").parent, "-prefix")
    flags = line_of(context).flags
    if not (out_video or stills or json or flags.keys() & {"-dont_show", "-benchmark"}):
        stderr.print("No window is opened. To see the boxes, add -out_filename result.mp4")
    net = load_detector(cfg, weights, computing, data=data_file)
    with JsonList(json, one_per_line=True) as records:
        job = DetectionJob(
            net,
            DetectionLines("-ext_output" in flags, json),
            records,
            thresh,
            letterbox=letterbox,
            time_limit=time_limit,
            boxes_drawn=boxes,
            overwrite=overwrite,
            is_futile=futility(json, bool(out_video or stills), is_live=file_of(source) is None),
        )
        job.run([item])
    if job.unreadable:
        raise typer.Exit(1)

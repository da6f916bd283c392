"""`nd classifier`: Darknet's commands for classifiers."""

import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from numba_darknet.cli import options
from numba_darknet.cli.darknet.typed_paths import Picture, pictures_asked_for
from numba_darknet.cli.map import mean_average_precision
from numba_darknet.cli.model_names import ModelCommand
from numba_darknet.cli.output import printable, show_error
from numba_darknet.cli.sources import check_sources, exit_if_unreadable
from numba_darknet.cli.terminal import output_is_lost
from numba_darknet.cli.train import train
from numba_darknet.errors import DarknetError
from numba_darknet.formats.datafile import DataFile, read_data
from numba_darknet.formats.names import read_names

if TYPE_CHECKING:
    from numba_darknet.inference.network import Network
    from numba_darknet.postprocess.results import Label

group = typer.Typer(no_args_is_help=True, help="Darknet's classifier train, valid and predict.")
group.command("train", cls=ModelCommand)(train)
group.command("valid", cls=ModelCommand)(mean_average_precision)


@group.command("predict", cls=ModelCommand)
@options.infers
def predict(
    data: options.DataArgument,
    cfg: options.CfgArgument,
    weights: options.WeightsArgument,
    picture: Picture = None,
    top: Annotated[
        int, typer.Option("--top", min=0, metavar="K", help="Default: the .data's top, or 1.")
    ] = 0,
    *,
    computing: options.InferenceOptions,
) -> None:
    """Print a picture's likeliest classes."""
    from numba_darknet.inference.network import load
    from numba_darknet.model.classifier import label_count, require_classifier
    from numba_darknet.model.model import read_graph

    check_sources([] if picture is None else [Path(picture)])
    data_file, graph = read_data(data), read_graph(cfg)
    require_classifier(graph)
    net = load(cfg, weights, names=_names(data_file, label_count(graph)), **computing)
    asked = unreadable = 0
    for text, path in pictures_asked_for(picture, sys.stdout):
        asked, start = asked + 1, time.perf_counter()
        try:
            labels = net.classify(path, top or data_file.top or 1)
        except DarknetError as error:
            show_error(error)
            unreadable += 1
            continue
        lines = [f"{text}: Predicted in {1000 * (time.perf_counter() - start):f} milli-seconds."]
        lines += [_label_line(net, label) for label in labels]
        print(printable("\n".join(lines)), flush=True)
        if output_is_lost():
            break
    exit_if_unreadable(unreadable, asked)


def _names(data: DataFile, classes: int) -> list[str] | None:
    if not (data.names or data.labels):
        return None
    path = data.require("names" if data.names else "labels")
    names = read_names(path)
    # Darknet's ImageNet networks of 1000 classes come with the list of all 21,842 names.
    if data.classes == classes < len(names):
        data.place("classes").warn(f"only the first {classes} of {len(names)} names are used.")
        return names[:classes]
    return names if len(names) == classes else read_names(path, classes)


def _label_line(net: "Network", label: "Label") -> str:
    line = f"{label.name}: {label.confidence:f}"
    if net.engine.label_tree is None:
        return line
    parent = net.engine.label_tree.parents[label.class_id]
    return f"{label.class_id}, {line}, parent: {net.names[parent] if parent >= 0 else 'Root'} "

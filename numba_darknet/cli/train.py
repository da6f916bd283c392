"""`nd train`: a detector or a classifier from labelled pictures."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from inspect import Parameter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from numba_darknet.cli import options
from numba_darknet.cli.darknet import line_of
from numba_darknet.cli.output import command_line, printable, show_error, stdout
from numba_darknet.errors import DarknetError, without_warnings
from numba_darknet.training.options import FLAGS, Flag, TrainingOptions, flag_of

if TYPE_CHECKING:
    from numba_darknet.cli.train_display import TrainingDisplay
    from numba_darknet.training.observer import Outcome


@contextmanager
def one_voice() -> Iterator[None]:
    """Of several ranks, the first tells of an error. A run that diverged has failed in part."""
    from numba_darknet.training.distributed.ranks import world
    from numba_darknet.training.divergence import Diverged

    ranks = world()
    try:
        yield
    except DarknetError as error:
        if ranks.leads:
            show_error(error)
        raise typer.Exit(1 if isinstance(error, Diverged) else 2) from None


def display_for(
    context: typer.Context, cfg: Path, unit: str, flags: TrainingOptions
) -> "TrainingDisplay":
    from numba_darknet.cli.darknet.training import DarknetDisplay
    from numba_darknet.cli.train_display import TrainingDisplay

    if line_of(context).is_darknets:
        return DarknetDisplay(stdout, cfg, unit, flags["overwrite"])
    return TrainingDisplay(stdout, unit=unit)


def show_result(iterations: int, weights: Path) -> None:
    from numba_darknet.training.distributed.ranks import world

    if world().leads:
        stdout.print(printable(f"Trained to iteration {iterations}: {weights}"))


def show_outcome(outcome: "Outcome") -> None:
    from numba_darknet.layers.plugins import plugin_files
    from numba_darknet.model.model import read_graph

    words: list[object] = ["nd", "detect", outcome.cfg, outcome.weights, outcome.picture]
    words += ["--names", outcome.names] if outcome.names else []
    words += [] if outcome.thresh is None else ["--thresh", outcome.thresh]
    words += [word for file in plugin_files() for word in ("--plugin", file)]
    with suppress(DarknetError), without_warnings():  # the cfg may have been edited meanwhile
        written = read_graph(outcome.cfg)  # without what --set has changed
        if outcome.size != (written.input.w, written.input.h):
            words += ["--size", "x".join(map(str, outcome.size))]
        if outcome.letterbox != written.net.letter_box:
            words.append("--letterbox" if outcome.letterbox else "--no-letterbox")
    stdout.print(printable(f"Report on the best weights: {outcome.page}"))
    how = "Detect with them" if outcome.thresh is None else "Detect at their best threshold"
    stdout.print(printable(f"{how}:\n  {command_line(words)}"))


def training_flags(*, pictures: bool) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Gives a command the flags of a run, which reach it as its keyword `flags`."""
    parameters = [
        Parameter(name, Parameter.KEYWORD_ONLY, **_declaration(name, flag))
        for name, flag in FLAGS.items()
        if pictures or not flag.for_pictures
    ]
    return partial(options.with_flags, keyword="flags", flags=parameters, gather=dict)


def _declaration(name: str, flag: Flag) -> dict[str, Any]:
    option = typer.Option(
        flag_of(name),
        metavar=flag.metavar,
        help=flag.help,
        min=flag.bounds[0] if flag.bounds else None,
        rich_help_panel="Instead of the cfg's" if flag.changes_cfg else None,
    )
    kind, default = (bool, False) if flag.kind is bool else (flag.kind | None, None)
    return {"annotation": Annotated[kind, option], "default": default}


@options.computes
@training_flags(pictures=True)
def train(
    context: typer.Context,
    data: options.DataArgument,
    cfg: options.CfgArgument,
    weights: Annotated[
        Path | None,
        typer.Argument(
            metavar="[WEIGHTS]", help="A backbone or a checkpoint. Default: random weights."
        ),
    ] = None,
    *,
    flags: TrainingOptions,
    computing: options.DeviceOptions,
) -> None:
    """Train a detector or a classifier on the pictures of a .data file."""
    from numba_darknet.cli.darknet.training import iterations_in
    from numba_darknet.training import run

    with one_voice(), display_for(context, cfg, "pictures", flags) as display:
        epochs = line_of(context).flags.get("-mAP_epochs")
        if epochs and flags["map"] and not flags["map_every"]:
            flags["map_every"] = iterations_in(epochs, data, cfg, flags["batch"])
        result = run.train(
            data, cfg, weights, _observer=display, _owns_process=True, **computing, **flags
        )
    show_result(result.iterations, result.weights)
    if display.outcome:
        show_outcome(display.outcome)

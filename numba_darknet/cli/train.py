"""`nd train`: a detector or a classifier from labelled pictures."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from numba_darknet.cli import options
from numba_darknet.cli.darknet import line_of
from numba_darknet.cli.output import printable, show_error, stdout
from numba_darknet.errors import DarknetError

if TYPE_CHECKING:
    from numba_darknet.cli.train_display import TrainingDisplay

Seed = Annotated[
    int | None,
    typer.Option("--seed", min=0, metavar="N", help="For the weights and the batches. Default: 0."),
]
Resume = Annotated[
    bool, typer.Option("--resume", help="Go on exactly where the run in the folder stopped.")
]
Patience = Annotated[
    int | None,
    typer.Option(
        "--patience", min=1, metavar="N", help="Stop after N validations without improvement."
    ),
]


@contextmanager
def one_voice() -> Iterator[None]:
    """Of several ranks, the first tells of an error. A run that diverged has failed in part."""
    from numba_darknet.training.divergence import Diverged
    from numba_darknet.training.ranks import world

    ranks = world()
    try:
        yield
    except DarknetError as error:
        if ranks.leads:
            show_error(error)
        raise typer.Exit(1 if isinstance(error, Diverged) else 2) from None


def display_for(context: typer.Context, cfg: Path, unit: str = "pictures") -> "TrainingDisplay":
    from numba_darknet.cli.darknet.training import DarknetDisplay
    from numba_darknet.cli.train_display import TrainingDisplay

    if line_of(context).is_darknets:
        return DarknetDisplay(stdout, cfg, unit)
    return TrainingDisplay(stdout, unit=unit)


def show_result(iterations: int, weights: Path) -> None:
    from numba_darknet.training.ranks import world

    if world().leads:
        stdout.print(printable(f"Trained to iteration {iterations}: {weights}"))


def cfg_option(flag: str, metavar: str, help: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=help, rich_help_panel="Instead of the cfg's")


@options.computes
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
    out: Annotated[
        Path | None,
        typer.Option("--out", metavar="DIR", help="Default: the .data file's backup folder."),
    ] = None,
    seed: Seed = None,
    resume: Resume = False,
    clear: Annotated[
        bool, typer.Option("--clear", help="Start at iteration 0, whatever the weights have seen.")
    ] = False,
    map: Annotated[
        bool, typer.Option("--map", help="Validate along the way, and keep the best weights.")
    ] = False,
    map_every: Annotated[
        int | None,
        typer.Option("--map-every", min=1, metavar="N", help="Validate every N iterations."),
    ] = None,
    patience: Patience = None,
    skip_unreadable: Annotated[
        bool, typer.Option("--skip-unreadable", help="Leave out damaged pictures, with a warning.")
    ] = False,
    max_batches: Annotated[
        int | None, cfg_option("--max-batches", "N", "The iteration at which training ends.")
    ] = None,
    learning_rate: Annotated[
        float | None, cfg_option("--learning-rate", "R", "The rate that the policy starts from.")
    ] = None,
    policy: Annotated[
        str | None,
        cfg_option("--policy", "P", "constant, step, steps, exp, poly, sigmoid, random or sgdr."),
    ] = None,
    burn_in: Annotated[
        int | None, cfg_option("--burn-in", "N", "Iterations over which the rate rises from 0.")
    ] = None,
    power: Annotated[
        float | None, cfg_option("--power", "P", "The exponent of burn-in, poly and random.")
    ] = None,
    max_boxes: Annotated[
        int | None, cfg_option("--max-boxes", "N", "Every head's max: the boxes per picture.")
    ] = None,
    batch: Annotated[int | None, cfg_option("--batch", "N", "Pictures per iteration.")] = None,
    subdivisions: Annotated[
        int | None, cfg_option("--subdivisions", "N", "Parts of a batch; more need less memory.")
    ] = None,
    assignments: Annotated[
        list[str] | None,
        cfg_option("--set", "KEY=VALUE", "Any key: hue=0, yolo.jitter=.1, 12.stopbackward=1."),
    ] = None,
    gpus: Annotated[
        str | None, typer.Option("--gpus", metavar="0,1", help="Share each batch among these GPUs.")
    ] = None,
    *,
    computing: options.DeviceOptions,
) -> None:
    """Train a detector or a classifier on the pictures of a .data file."""
    from numba_darknet.cli.darknet.training import iterations_in
    from numba_darknet.training import run

    with one_voice(), display_for(context, cfg) as display:
        if map and not map_every and (epochs := line_of(context).flags.get("-mAP_epochs")):
            map_every = iterations_in(epochs, data, cfg, batch)
        result = run.train(
            data,
            cfg,
            weights,
            out=out,
            seed=seed,
            resume=resume,
            patience=patience,
            clear=clear,
            map=map,
            map_every=map_every,
            gpus=gpus,
            _owns_process=True,
            skip_unreadable=skip_unreadable,
            max_batches=max_batches,
            learning_rate=learning_rate,
            policy=policy,
            burn_in=burn_in,
            power=power,
            max_boxes=max_boxes,
            batch=batch,
            subdivisions=subdivisions,
            set=assignments,
            _observer=display,
            **computing,
        )
    show_result(result.iterations, result.weights)

"""The flags of `nd detect` that choose classes, track objects and name further outputs."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from numba_darknet.cli.output import prepare_json
from numba_darknet.errors import Place
from numba_darknet.formats.files import StrPath, descriptor_of
from numba_darknet.video.sources import Source

if TYPE_CHECKING:
    from numba_darknet.inference.sequences import SequenceTracker

_PANEL = "Tracking"


def _report_option(flag: str, help: str, panel: str | None = None) -> Any:
    return typer.Option(
        flag,
        metavar="FILE",
        help=f"{help}; - is standard output.",
        callback=lambda target: "-" if target and descriptor_of(Path(target)) == 1 else target,
        rich_help_panel=panel,
    )


AgnosticNms = Annotated[
    bool, typer.Option("--agnostic-nms", help="Give each object only its best class.")
]
Classes = Annotated[
    list[str] | None,
    typer.Option("--classes", metavar="A,B", help="Keep only these classes, by name or number."),
]
SaveCrops = Annotated[
    bool, typer.Option("--save-crops", help="Save each object as a picture of its own in --out.")
]
Csv = Annotated[str | None, _report_option("--csv", "Write a row of CSV for each object")]
Track = Annotated[
    bool,
    typer.Option(
        "--track", help="Give each object an id that lasts, and count them.", rich_help_panel=_PANEL
    ),
]
Line = Annotated[
    str | None,
    typer.Option(
        "--line",
        metavar="X1,Y1,X2,Y2",
        help="Track, and count the objects that cross this line, in pixels.",
        rich_help_panel=_PANEL,
    ),
]
Patience = Annotated[
    int | None,
    typer.Option(
        "--patience",
        min=0,
        max=1_000_000,
        metavar="N",
        help="The frames for which a missing object keeps its id. Default: 30.",
        rich_help_panel=_PANEL,
    ),
]
Mot = Annotated[str | None, _report_option("--mot", "Track, and write MOT's text format", _PANEL)]


def chosen_classes(texts: Sequence[str] | None, names: Sequence[str]) -> list[int] | None:
    """A name that holds a comma is found where it has a --classes to itself."""
    from numba_darknet.inference.classes import chosen_ids

    if not texts:
        return None
    parts = (part for text in texts for part in ([text] if text in names else text.split(",")))
    return chosen_ids([part for part in parts if part.strip()] or [""], names, "--classes")


def tracking(
    track: bool, thresh: float, patience: int | None, line: str | None, mot: str | None
) -> "SequenceTracker | None":
    """Each of the flags for tracking turns it on."""
    from numba_darknet.inference.sequences import SequenceTracker
    from numba_darknet.tracking import crossing, tracker

    if not track and (patience, line, mot) == (None, None, None):
        return None
    ends = None
    if line is not None:
        numbers = re.split(r"[\s,;()\[\]]+", line.strip(" ()[]"))
        ends = crossing.Line(numbers, Place(f"--line {line}")).ends
    return SequenceTracker(thresh, tracker.PATIENCE if patience is None else patience, ends)


def check_mot(mot: str | None, sources: Sequence[Source]) -> None:
    from numba_darknet.inference.sequences import sequences_of

    if mot and (count := len(list(sequences_of(sources)))) > 1:
        raise Place("--mot").error(
            f"MOT's format holds one video or one folder of frames, but {count} are given.",
            "Give each a command of its own, or use --csv or --json.",
        )


def prepare_reports(
    targets: Mapping[str, str | None], inputs: Sequence[StrPath | None], overwrite: bool
) -> None:
    """`targets` has each flag's file, or "-" for standard output."""
    if len(printed := [flag for flag, target in targets.items() if target == "-"]) > 1:
        raise Place(printed[1]).error(
            f"{printed[0]} writes to standard output already.", "Give one of them a file."
        )
    for flag, target in targets.items():
        others = (one for other, one in targets.items() if other != flag and one != "-")
        prepare_json(target, *inputs, *others, flag=flag, overwrite=overwrite)

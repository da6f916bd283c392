"""A run's options, each declared once: as a flag, a keyword of `nd.train` and a part of the state.

`nd --help` reads this file, so it imports nothing heavy.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypedDict, get_type_hints

from numba_darknet.formats.files import StrPath

Assignments = Mapping[str, object] | Iterable[str]
Gpus = str | Sequence[int]


@dataclass(frozen=True)
class Flag:
    kind: Any  # as the command line takes it
    help: str
    metavar: str | None = None
    bounds: tuple[int, int] | None = None
    stored_as: str | None = None  # its key in the state, if --resume remembers it
    changes_cfg: bool = False  # the state then remembers it among the overrides
    is_net_key: bool = False  # it replaces the key of its name in [net]
    for_pictures: bool = False  # a char-RNN has no use for it


def _net_key(kind: type, metavar: str, help: str) -> Flag:
    return Flag(kind, help, metavar, changes_cfg=True, is_net_key=True)


_COUNT = 1, 2**31 - 1


class TrainingOptions(TypedDict, total=False):
    """None and False mean that an option is not given."""

    out: Annotated[
        StrPath | None, Flag(Path, "Default: the .data file's backup folder, or backup.", "DIR")
    ]
    overwrite: Annotated[
        bool, Flag(bool, "Replace an earlier run's files in that folder, and keep no copy.")
    ]
    seed: Annotated[
        int | None,
        Flag(int, "For the weights and the batches. Default: 0.", "N", (0, 2**64 - 1), "seed"),
    ]
    resume: Annotated[bool, Flag(bool, "Go on exactly where the run in the folder stopped.")]
    clear: Annotated[bool, Flag(bool, "Start at iteration 0, whatever the weights have seen.")]
    map: Annotated[
        bool,
        Flag(
            bool,
            "Validate along the way, keep the best weights, and report on a detector's.",
            stored_as="validate",
            for_pictures=True,
        ),
    ]
    map_every: Annotated[
        int | None,
        Flag(int, "Validate every N iterations.", "N", _COUNT, "map_every", for_pictures=True),
    ]
    patience: Annotated[
        int | None,
        Flag(int, "Stop after N validations without improvement.", "N", _COUNT, "patience"),
    ]
    skip_unreadable: Annotated[
        bool, Flag(bool, "Leave out damaged pictures, with a warning.", for_pictures=True)
    ]
    gpus: Annotated[
        Gpus | None, Flag(str, "Share each batch among these GPUs.", "0,1", for_pictures=True)
    ]
    max_batches: Annotated[int | None, _net_key(int, "N", "The iteration at which training ends.")]
    learning_rate: Annotated[
        float | None, _net_key(float, "R", "The rate that the policy starts from.")
    ]
    policy: Annotated[
        str | None,
        _net_key(str, "P", "constant, step, steps, exp, poly, sigmoid, random or sgdr."),
    ]
    burn_in: Annotated[
        int | None, _net_key(int, "N", "Iterations over which the rate rises from 0.")
    ]
    power: Annotated[
        float | None, _net_key(float, "P", "The exponent of burn-in, poly and random.")
    ]
    batch: Annotated[int | None, _net_key(int, "N", "Pictures, or streams of text, per iteration.")]
    subdivisions: Annotated[
        int | None, _net_key(int, "N", "Parts of a batch; more need less memory.")
    ]
    max_boxes: Annotated[
        int | None,
        Flag(
            int,
            "Every head's max: the most boxes to learn from a picture.",
            "N",
            changes_cfg=True,
            for_pictures=True,
        ),
    ]
    set: Annotated[
        Assignments | None,
        Flag(
            list[str],
            "Any key: hue=0, yolo.jitter=.1, 12.stopbackward=1.",
            "KEY=VALUE",
            changes_cfg=True,
        ),
    ]


FLAGS: dict[str, Flag] = {
    name: hint.__metadata__[0]
    for name, hint in get_type_hints(TrainingOptions, include_extras=True).items()
}


def flag_of(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def given_only(options: Mapping[str, Any]) -> TrainingOptions:
    given: Any = {
        name: value for name, value in options.items() if value is not None and value is not False
    }
    return TrainingOptions(**given)  # type: ignore[typeddict-item]


def remembered(options: TrainingOptions) -> TrainingOptions:
    return given_only({name: value for name, value in options.items() if FLAGS[name].stored_as})

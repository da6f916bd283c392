"""NAME_last.state: all that a run needs to go on, in one file. docs/resuming.md has its layout.

It holds the weights too, so that one rename commits a checkpoint as a whole. The names here are
those of the stored format: they stay, whatever becomes of the classes that they are read into.
"""

import json
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from numba_darknet.errors import DarknetError, Place
from numba_darknet.formats.files import atomic_write, open_input
from numba_darknet.training.history import Record
from numba_darknet.training.options import FLAGS, TrainingOptions, given_only
from numba_darknet.training.progress import Progress

FORMAT, VERSION = "numba-darknet training state", 1
_HEADER = "state.json"

Arrays = dict[str, NDArray[np.float32]]  # by "kind/layer/name"


@dataclass(frozen=True)
class Recipe:
    """What a run was asked for."""

    options: TrainingOptions  # those that --resume remembers
    overrides: dict[str, str]
    cfg: dict[str, str]  # every key of the cfg, with the overrides
    data: int = 0  # a checksum of what it trains on


@dataclass(frozen=True)
class State:
    seen: int
    rows_per_update: int
    recipe: Recipe
    progress: Progress
    arrays: Arrays


def write_state(path: Path, state: State) -> None:
    recipe, progress = state.recipe, state.progress
    header = {
        "format": FORMAT,
        "version": VERSION,
        "seen": state.seen,
        "batch": state.rows_per_update,
        **{
            flag.stored_as: recipe.options.get(name, False if flag.kind is bool else None)
            for name, flag in FLAGS.items()
            if flag.stored_as
        },
        "overrides": recipe.overrides,
        "cfg": recipe.cfg,
        "data": recipe.data,
        "first_iteration": progress.first_iteration,
        "record": progress.record,
        "owes_validation": progress.owes_validation,
        "best_score": progress.best_score,
        "best_iteration": progress.best_iteration,
        "stale_validations": progress.stale_validations,
    }
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(_HEADER, json.dumps(header, indent=1))
        for name, array in state.arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, np.ascontiguousarray(array, "<f4"), allow_pickle=False)


def read_state(path: Path) -> State:
    with open_input(path, "a training state") as (file, _):
        try:
            with zipfile.ZipFile(file) as archive:
                header = json.loads(archive.read(_HEADER))
                _check_version(header, Place(path))
                names = [name for name in archive.namelist() if name.endswith(".npy")]
                return _state_of(header, {name[:-4]: _array(archive, name) for name in names})
        except DarknetError:
            raise
        except Exception as error:  # zipfile and NumPy raise all kinds on a damaged file
            raise Place(path).error(
                f"this training state is damaged ({error}).",
                "Copy it again, or leave out --resume and give the _last weights to start from.",
            ) from None


def _check_version(header: Any, place: Place) -> None:
    if header["format"] != FORMAT:
        raise ValueError("it is of another format")
    if header["version"] > VERSION:
        raise place.error(
            f"this training state has version {header['version']}, but this release reads up to "
            f"version {VERSION}.",
            "Upgrade: pip install --upgrade numba-darknet",
        )


def _array(archive: zipfile.ZipFile, name: str) -> NDArray[np.float32]:
    with archive.open(name) as member:
        array = np.lib.format.read_array(member, allow_pickle=False)
    return np.ascontiguousarray(array, np.float32)


def _state_of(header: dict[str, Any], arrays: Arrays) -> State:
    def get(key: str, kind: Any) -> Any:
        if not isinstance(header[key], kind):
            raise TypeError(f"{key} has the wrong type")
        return header[key]

    row = get("record", list | None)
    options = {
        name: get(flag.stored_as, flag.kind | None)
        for name, flag in FLAGS.items()
        if flag.stored_as
    }
    recipe = Recipe(given_only(options), get("overrides", dict), get("cfg", dict), get("data", int))
    progress = Progress(
        get("first_iteration", int),
        row and Record(*row),
        get("owes_validation", bool),
        get("best_score", int | float | None),
        get("best_iteration", int | None),
        get("stale_validations", int),
    )
    return State(get("seen", int), get("batch", int), recipe, progress, arrays)

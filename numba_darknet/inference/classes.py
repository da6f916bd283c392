"""A network's class names, and the classes that a user chooses by name or number."""

import difflib
import os
from collections.abc import Iterable, Sequence
from numbers import Integral
from pathlib import Path

from numba_darknet import zoo
from numba_darknet.errors import DarknetError, Place
from numba_darknet.formats.files import StrPath, exists
from numba_darknet.formats.names import number_names, read_names
from numba_darknet.formats.text import quote
from numba_darknet.graph.graph import Graph
from numba_darknet.model.classifier import label_count

Classes = str | int | Iterable[str | int]

_MOST_LISTED = 12


def class_names(
    graph: Graph, names: StrPath | Sequence[str] | None, weights: StrPath | None = None
) -> list[str]:
    """Without `names`, those of a .names file beside the weights or the cfg, else the numbers."""
    classes = graph.classes or label_count(graph)
    if names is None:
        for path in names_beside(graph.path, weights) if classes else ():
            try:
                return read_names(path, classes)
            except DarknetError as error:  # the user has not named this file
                cause = str(error).splitlines()[0].removeprefix(f"{path}: ")
                Place(path).warn(f"its names are not used: {cause}")
        return number_names(classes)
    if isinstance(names, str | os.PathLike):
        return read_names(names, classes or None)
    if classes and len(names) != classes:
        cause = f"it holds {len(names)} names, but {graph.path} has {classes} classes."
        raise Place("names").error(cause, "Give one name for each class.")
    return [str(name) for name in names]


def names_beside(cfg: StrPath, weights: StrPath | None) -> list[Path]:
    """The weights' own file comes first, since one cfg may serve several sets of classes.

    For that reason too, the names beside an official model's cfg do not go with other weights.
    """
    files = (Path(file) for file in (weights, cfg) if file is not None)
    paths = (file.parent / f"{file.stem}.names" for file in files)
    found = [path for path in dict.fromkeys(paths) if exists(path)]
    return [path for path in found if not zoo.is_cached(path)]


def chosen_ids(classes: Classes, names: Sequence[str], origin: str = "classes") -> list[int]:
    """Text is a name if a class has it, in any case of letters, and otherwise a number."""
    several = (
        classes if isinstance(classes, Iterable) and not isinstance(classes, str) else [classes]
    )
    return sorted({index for one in several for index in _ids_of(one, names, Place(origin))})


def _ids_of(wanted: object, names: Sequence[str], place: Place) -> list[int]:
    fix = f"Give names, or numbers from 0 to {len(names) - 1}."
    if isinstance(wanted, str):
        text = wanted.strip()
        if found := [i for i, name in enumerate(names) if name == text] or [
            i for i, name in enumerate(names) if name.casefold() == text.casefold()
        ]:
            return found
        if not (text.isdecimal() and len(text) < 10):
            if list(names) == number_names(len(names)):
                fix = "This network's classes have only numbers. Give those, or its .names file."
            elif close := difflib.get_close_matches(text[:100], names, 1):
                fix = f"Did you mean {quote(close[0])}?"
            else:
                more = ", ..." if len(names) > _MOST_LISTED else "."
                fix = f"The classes are {', '.join(map(quote, names[:_MOST_LISTED]))}{more}"
            raise place.error(f"there is no class {quote(text)}.", fix)
        wanted = int(text)
    if (
        isinstance(wanted, bool)
        or not isinstance(wanted, Integral)
        or not 0 <= int(wanted) < len(names)
    ):
        raise place.error(f"there is no class {wanted!r}.", fix)
    return [int(wanted)]

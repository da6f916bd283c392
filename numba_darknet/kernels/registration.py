"""Names that a cfg can use, with a record of which plugin registered each."""

import re
import sys
import traceback
from collections.abc import Iterable
from pathlib import Path
from types import FrameType
from typing import NamedTuple, TypeVar

from numba_darknet.errors import Place

Value = TypeVar("Value")


class Origin(NamedTuple):
    """The line that registered a name, and the module whose import led to that."""

    place: Place
    module: str
    file: Path


# For each kind of thing and name that a plugin has registered, in order.
PLUGIN_NAMES: dict[tuple[str, str], Origin] = {}


class Registered(dict[str, Value]):
    """A module may register a name again, as a notebook's cell does when it runs twice."""

    def __init__(self, kind: str) -> None:
        self._kind = kind
        self._reserved: set[str] = set()

    def reserve(self, names: Iterable[str]) -> None:
        """Keeps names from plugins: aliases, and the names of what has not been imported yet."""
        self._reserved.update(names)

    def add(self, name: str, value: Value) -> None:
        """For the registering function to call. Its own caller counts as the owner of the name."""
        if not in_package(sys._getframe(2)):  # noqa: SLF001
            origin, earlier = caller(), PLUGIN_NAMES.get((self._kind, name))
            if earlier is None and (name in self or name in self._reserved):
                cause = f"the {self._kind} {name} is built in, and cannot be replaced."
                raise origin.place.error(cause, "Choose another name.")
            if earlier and origin.module != earlier.module and origin.file != earlier.file:
                cause = f"the {self._kind} {name} is already registered, at {earlier.place}."
                raise origin.place.error(cause, "Rename one of the two, or load only one.")
            PLUGIN_NAMES[self._kind, name] = origin
        self[name] = value


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def caller() -> Origin:
    """Of the innermost line outside the package that is running."""
    frames = [pair for pair in traceback.walk_stack(sys._getframe(1)) if not in_package(pair[0])]  # noqa: SLF001
    frame, line = frames[0]
    top = next((one for one, _ in frames if one.f_code.co_name == "<module>"), frame)
    place = Place(Path(frame.f_code.co_filename), line)
    return Origin(place, module_of(top), Path(top.f_code.co_filename).resolve())


def in_package(frame: FrameType) -> bool:
    return module_of(frame).startswith("numba_darknet.")


def check_name(name: object, function: str) -> None:
    if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z_][A-Za-z_0-9]*", name)):
        raise caller().place.error(
            f"{function} needs the name that a cfg will use, but got {name!r}.",
            f'Give it letters, digits and underscores first, as in {function}("my_name", ...).'
            if function == "register_activation"
            else f'Give it letters, digits and underscores, as in @{function}("my_name").',
        )

""".names files: one class name per line."""

from pathlib import Path

from numba_darknet.errors import Place
from numba_darknet.formats import limits
from numba_darknet.formats.files import StrPath
from numba_darknet.formats.text import Doubts, quote, read_lines


def read_names(path: StrPath, classes: int | None = None) -> list[str]:
    path = Path(path)
    lines = read_lines(path, "a .names file", limits.NAMES_BYTES, limits.NAMES)
    expected = "" if classes is None else f", and the cfg has classes={classes}"
    for position, line in enumerate(lines, start=1):
        if line.number != position:
            raise Place(path, position).error(
                "an empty line would shift the classes after it: the file has "
                f"{len(lines)} names on {lines[-1].number} lines{expected}.",
                "Remove the empty line, or write a name on it.",
            )
    if not lines or classes not in (None, len(lines)):
        joined = len(lines) == 1 and "," in lines[0].text
        raise Place(path).error(
            f"the file has {len(lines)} names{expected}."
            + (" Commas do not separate names." if joined else ""),
            "Write one name per line for every class, in the order of their numbers.",
        )
    doubts = Doubts()
    first_lines: dict[str, int] = {}
    for number, name in lines:
        first = first_lines.setdefault(name, number)
        if first != number and not is_hidden(name):
            doubts.add("twice", Place(path, number), f"{quote(name)} is also on line {first}.")
    doubts.report()
    return [line.text for line in lines]


def number_names(classes: int) -> list[str]:
    return [str(class_id) for class_id in range(classes)]


def is_hidden(name: str) -> bool:
    """Darknet neither prints nor draws these classes."""
    return name.startswith("dont_show")

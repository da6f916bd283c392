"""Tree files, which arrange classes in a hierarchy, and map files, which renumber labels."""

from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from numba_darknet.errors import Place
from numba_darknet.formats import limits
from numba_darknet.formats.text import quote, read_lines

ROOT = -1


@dataclass(frozen=True)
class Tree:
    parents: tuple[int, ...]

    @property
    def groups(self) -> list[tuple[int, int]]:
        """The first class and the length of each run of siblings."""
        runs = [list(run) for _, run in groupby(range(len(self.parents)), self.parents.__getitem__)]
        return [(run[0], len(run)) for run in runs]


def read_tree(path: Path, classes: int) -> Tree:
    parents: list[int] = []
    for number, text in read_lines(path, "a tree file", limits.NAMES_BYTES, limits.NAMES):
        words = text.split()
        parent = _whole_number(words[1]) if len(words) == 2 else None
        if parent is None or not ROOT <= parent < len(parents):
            raise Place(path, number).error(
                f"{quote(text)} is not a name and the number of an earlier class.",
                "Write `name parent`, counting classes from 0, with -1 for no parent.",
            )
        parents.append(parent)
    if len(parents) != classes:
        raise Place(path).error(
            f"the tree has {len(parents)} classes, but the network has {classes}.",
            "Write one line for every class.",
        )
    return Tree(tuple(parents))


def read_class_map(path: Path, classes: int) -> list[int]:
    """Line k holds the class that the label k trains as."""
    targets = []
    for number, text in read_lines(path, "a map file", limits.NAMES_BYTES, limits.NAMES):
        target = _whole_number(text)
        if target is None or not 0 <= target < classes:
            raise Place(path, number).error(
                f"{quote(text)} is not a class.", f"Write one number, 0 to {classes - 1}, a line."
            )
        targets.append(target)
    if not targets:
        raise Place(path).error("the file is empty.", "Write one class number for each label.")
    return targets


def _whole_number(text: str) -> int | None:
    try:
        return int(text)
    except ValueError:
        return None

"""The files that name a data set's classes, and which of them a folder's labels go by."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from numba_darknet.errors import DarknetError, Place, without_warnings
from numba_darknet.formats import limits
from numba_darknet.formats.coco import id_key
from numba_darknet.formats.json_input import has, load_json
from numba_darknet.formats.names import read_names
from numba_darknet.formats.shapes import class_name
from numba_darknet.formats.spelling import folded
from numba_darknet.formats.text import read_lines
from numba_darknet.project.source import Source

_NAMES_FILES = "classes.txt", "names.txt", "labels.txt", "labelmap.txt", "_darknet.labels"

Versions = dict[Path, list[str]]


class NamesFiles:
    """`declared` are the names of a file that speaks for all labels: a data.yaml."""

    def __init__(self, source: Source, declared: Versions | None = None) -> None:
        self._declared = declared or {}
        self._given = source.choices.names
        self._by_folder: dict[Path, list[Path]] = {}
        for path in source.files:
            named = path.name.lower() in _NAMES_FILES and not source.pictures_named(path.stem)
            if named or path.suffix.lower() == ".names":
                self._by_folder.setdefault(path.parent, []).append(path)
        self._read: Versions = {}

    def versions(self, folders: Iterable[Path]) -> Versions:
        """Those in or above `folders`; if there are none, those anywhere else."""
        above = dict.fromkeys(parent for folder in folders for parent in (folder, *folder.parents))
        paths = [path for folder in above for path in self._by_folder.get(folder, [])]
        if not paths and not self._declared:
            paths = [path for listed in self._by_folder.values() for path in listed]
        for path in (path for path in paths if path not in self._read):
            try:
                self._read[path] = names_in(path)
            except DarknetError:
                if not self._given:
                    raise
        return self._declared | {path: self._read[path] for path in paths if path in self._read}

    def unused(self) -> list[Path]:
        return [p for paths in self._by_folder.values() for p in paths if p not in self._read]


def agreed(versions: Versions) -> list[str] | None:
    """The longest, if each of the others is its beginning."""
    longest = max(versions.values(), key=len, default=[])
    pairs = (pair for names in versions.values() for pair in zip(names, longest, strict=False))
    return longest if longest and all(folded(a) == folded(b) for a, b in pairs) else None


def disagreement(files: Iterable[Path], folder: Path) -> DarknetError:
    return Place(folder).error(
        f"the files that name its classes differ: {', '.join(map(str, files))}.",
        "Remove the wrong one, or give the names that the labels were made with as --names FILE.",
    )


def moved_class(old: Sequence[str], new: Sequence[str]) -> tuple[str, int, int] | None:
    """The first name that both have, but at different numbers; and those numbers."""
    numbers = {name: number for number, name in enumerate(new)}
    for number, name in enumerate(old):
        if name in numbers and list(new[number : number + 1]) != [name]:
            return name, number, numbers[name]
    return None


def names_in(path: Path) -> list[str]:
    if path.name.lower() == "labelmap.txt":  # CVAT's has lines like name:0,0,0::
        lines = read_lines(path, "a label map", limits.NAMES_BYTES, limits.NAMES, comments="#")
        if lines and all(line.text.count(":") >= 3 for line in lines):
            names = (class_name(line.text.rsplit(":", 3)[0]) for line in lines)
            return [name for name in names if name != "background"]
    with without_warnings():  # of a name that comes twice: the project's own file gives them
        names_by_line = [class_name(name) for name in read_names(path)]
    return _numbered_by_notes(names_by_line, path)


def _numbered_by_notes(names: list[str], path: Path) -> list[str]:
    """Label Studio's classes.txt is not in the order of the numbers if a project sets its own."""
    notes, content = path.with_name("notes.json"), None
    with suppress(DarknetError):
        content = load_json(notes, "Label Studio's notes")
    entries = content["categories"] if content and has(content, categories=list) else []
    known = {
        key: class_name(one["name"])
        for one in entries
        if has(one, id=int | float | str, name=str) and isinstance(key := id_key(one["id"]), int)
    }
    if not known or min(known) < 0:
        return names
    if sorted(known.values()) != sorted(names):
        if agreed({notes: [known[key] for key in sorted(known)], path: names}) is None:
            raise disagreement([path, notes], path.parent)
        return names
    limits.NAMES.check(max(known), Place(notes))
    return [known.get(number, str(number)) for number in range(max(known) + 1)]

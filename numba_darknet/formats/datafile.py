""".data files, which name a data set's lists, class names and backup folder."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from numba_darknet.errors import Place
from numba_darknet.formats import limits
from numba_darknet.formats.entries import Entry, add_entry
from numba_darknet.formats.files import QUOTED, StrPath, exists, find_file, locate, plain_path
from numba_darknet.formats.names import number_names, read_names
from numba_darknet.formats.project_folder import locate_from, project_of
from numba_darknet.formats.text import Doubts, nearest, quote_code, read_lines

_PATH_KEYS = ("train", "valid", "names", "labels", "difficult", "crowds", "backup")
_COUNT_KEYS = ("classes", "saveweights", "savelast", "top")
# These steer only Darknet's `detector valid`.
_KEYS = (*_PATH_KEYS, *_COUNT_KEYS, "eval", "results", "map")


@dataclass(frozen=True)
class DataFile:
    """A key that is absent is None. A path may not exist: a command `require`s what it reads."""

    path: Path
    entries: dict[str, Entry]
    classes: int | None = None
    train: Path | None = None
    valid: Path | None = None
    names: Path | None = None
    labels: Path | None = None
    difficult: Path | None = None
    crowds: Path | None = None
    backup: Path | None = None
    saveweights: int | None = None
    savelast: int | None = None
    top: int | None = None

    @property
    def files(self) -> list[Path | None]:
        """Itself and the files that it names, which no output may replace."""
        return [self.path, *(getattr(self, key) for key in _PATH_KEYS)]

    def place(self, key: str) -> Place:
        return self.entries[key].place if key in self.entries else Place(self.path)

    def text(self, key: str) -> str:
        """Its value as written, less any comment; empty if it is absent."""
        return _without_comment(self.entries[key].text) if key in self.entries else ""

    def require(self, key: str) -> Path:
        """The existing file that `key` names."""
        path: Path | None = getattr(self, key)
        if path is None:
            raise self.place(key).error(f"{key} is not set.", f"Add a line like {key} = {key}.txt")
        if exists(path):
            return path
        return find_file(_path_text(self.entries[key]), self.place(key), self.path.parent)

    def require_valid(self) -> Path:
        """What is scored. The training pictures never stand in for it."""
        if self.valid is None and self.train is not None:
            if self.path.is_dir():
                cause = "it has no folder valid, val, validation or test to score."
                fix = f"Add one. To score the training pictures, give {self.train} itself."
            else:
                cause = "valid is not set, so there is nothing to score."
                fix = "Add a line like valid = valid.txt. To score the training pictures, "
                fix += f"write valid = {self.text('train')}"
            raise Place(self.path).error(cause, fix)
        return self.require("valid")

    def warn_of_shared(self, train: Iterable[Path], valid: Iterable[Path]) -> None:
        if shared := set(map(os.path.realpath, valid)) & set(map(os.path.realpath, train)):
            self.place("valid").warn(
                f"valid shares {len(shared)} pictures with train, which flatters the score."
            )

    def class_names(self, classes: int, cfg: StrPath) -> list[str]:
        """The names of the `classes` classes that `cfg` has; their numbers if none are given."""
        if self.classes not in (None, classes):
            raise self.place("classes").error(
                f"classes={self.classes}, but {cfg} has classes={classes}.",
                "Make them equal. In the cfg, change every head and the filters before it.",
            )
        return read_names(self.require("names"), classes) if self.names else number_names(classes)


def read_data(path: StrPath) -> DataFile:
    path = Path(path)
    entries: dict[str, Entry] = {}
    doubts = Doubts()
    for number, text in read_lines(path, "a .data file", limits.DATA_BYTES, comments="#;"):
        add_entry(entries, text, Place(path, number), doubts)
    if not entries.keys() & set(_KEYS):
        raise Place(path).error(
            "this is not a .data file: it sets none of classes, train, valid and names.",
            "Give a file with lines like train = train.txt; it comes before the cfg.",
        )
    doubts.report()
    for key, entry in entries.items():
        if key not in _KEYS:
            hint = f" Did you mean {match}?" if (match := nearest(key, _KEYS)) else ""
            entry.place.warn(f"the unknown key {quote_code(key)} is ignored.{hint}")

    project = project_of(path)

    def path_of(key: str) -> Path | None:
        if key not in entries or not (text := _path_text(entries[key])):
            return None
        if project and key == "backup":  # which may not exist yet: archives drop empty folders
            return project.join(text)
        return locate_from(project, text, path.parent) or plain_path(text)

    def count_of(key: str) -> int | None:
        count = entries[key].integer() if key in entries else None
        if count is not None and count < 1:
            raise entries[key].place.error(
                f"{key}={count} is not positive.", "Set it to 1 or more."
            )
        return count

    return DataFile(
        path,
        entries,
        classes=count_of("classes"),
        train=path_of("train"),
        valid=path_of("valid"),
        names=path_of("names"),
        labels=path_of("labels"),
        difficult=path_of("difficult"),
        crowds=path_of("crowds"),
        backup=path_of("backup"),
        saveweights=count_of("saveweights"),
        savelast=count_of("savelast"),
        top=count_of("top"),
    )


def _path_text(entry: Entry) -> str:
    """A path may hold # or ;, so a comment starts only after a space, and not in a real path."""
    if quoted := re.fullmatch(rf"({QUOTED.pattern})\s*([#;].*)?", entry.text):
        return quoted[1]
    if entry.text and locate(entry.text, Path(entry.place.origin).parent):
        return entry.text
    return _without_comment(entry.text)


def _without_comment(text: str) -> str:
    return re.split(r"(?:^|\s)[#;]", text, maxsplit=1)[0].strip()

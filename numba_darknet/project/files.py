"""Where a project's files lie, and how they are written."""

import os
import re
import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from numba_darknet.errors import Place
from numba_darknet.formats.files import atomic_write, exists, make_folder
from numba_darknet.formats.labels import label_text
from numba_darknet.project.collection import PROJECT_MARK, Labelled
from numba_darknet.project.split import Split


@dataclass(frozen=True)
class ProjectFiles:
    folder: Path  # absolute, like every path in the files: a relative one could find a namesake
    name: str

    @staticmethod
    def place(source: Path, model: str, out: Path | None) -> "ProjectFiles":
        """By default in the current folder, unless that is a part of the source."""
        name = re.sub(r"[^\w.-]+", "-", source.name).strip(".-") or "data"
        real = source.resolve()
        if out is None:
            out = (real.parent if Path.cwd().is_relative_to(real) else Path()) / f"{name}-{model}"
        files = ProjectFiles(out.resolve(), name)
        foreign = files.folder.is_dir() and not exists(files.folder / PROJECT_MARK)
        within = foreign and files.folder.is_relative_to(real) and any(files.folder.iterdir())
        if within or any(real.is_relative_to(own) for own in (files._pictures, files._difficult)):
            raise Place(files.folder).error(
                "the project would mix with the source's own files.", "Give --out a new folder."
            )
        return files

    @property
    def data(self) -> Path:
        return self.folder / f"{self.name}.data"

    @property
    def names(self) -> Path:
        return self.folder / f"{self.name}.names"

    @property
    def cfg(self) -> Path:
        return self.folder / f"{self.name}.cfg"

    @property
    def start(self) -> Path:
        return self.folder / "start.weights"

    @property
    def best(self) -> Path:
        return self._backup / f"{self.name}_best.weights"

    @property
    def _backup(self) -> Path:
        return self.folder / "backup"

    @property
    def _pictures(self) -> Path:
        return self.folder / "pictures"

    @property
    def _difficult(self) -> Path:
        return self.folder / "difficult"

    def refuse_earlier(self, overwrite: bool) -> None:
        """Even when asked, only what `nd new` wrote is replaced."""
        lists = (self._list(key) for key in ("train", "valid", "difficult"))
        own = self.data, self.names, self.cfg, self.start, *lists, self._pictures, self._difficult
        taken = next((path for path in own if os.path.lexists(path)), None)
        if taken and not exists(self.folder / PROJECT_MARK):
            raise Place(taken).error("this would be overwritten.", "Give --out a new folder.")
        if taken and not overwrite:
            raise Place(self.folder).error(
                "an earlier project is here.",
                "Give --out a new folder, or add --overwrite, which keeps only its backup folder.",
            )

    def write(self, names: list[str], split: Split, cfg: bytes) -> None:
        make_folder(self.folder)
        _write(self.folder / PROJECT_MARK, ["nd new wrote this folder, and reads no labels here."])
        make_folder(self._backup)
        paths = self._bring_in([*split.train, *split.valid])
        lists = {
            "train": [paths[one.picture] for one in split.train],
            "valid": [paths[one.picture] for one in split.valid],
        }
        if any(len(one.difficult) for one in split.valid):
            lists["difficult"] = self._write_difficult(split.valid)
        for key, listed in lists.items():
            _write(self._list(key), listed)
        _write(self.names, names)
        with atomic_write(self.cfg) as file:
            file.write(cfg)
        keys = {key: self._list(key) for key in lists} | {
            "names": self.names,
            "backup": self._backup,
        }
        _write(self.data, [f"classes = {len(names)}", *(f"{k} = {v}" for k, v in keys.items())])

    def _list(self, key: str) -> Path:
        return self.folder / f"{key}.txt"

    def _bring_in(self, pictures: list[Labelled]) -> dict[Path, Path]:
        """Labels are found beside their picture, so converted ones get a link to it."""
        paths = {one.picture: one.picture for one in pictures}
        converted = {one.picture: one for one in pictures if one.converted}
        if converted:
            root = os.path.commonpath([picture.parent for picture in converted])
            stems: set[str] = set()
            for picture, one in converted.items():
                link = self._pictures / picture.relative_to(root)
                while str(link.with_suffix("")).lower() in stems:  # a.jpg and a.png
                    link = link.with_stem(f"{link.stem}_")
                stems.add(str(link.with_suffix("")).lower())
                make_folder(link.parent)
                _link(picture, link)
                with atomic_write(link.with_suffix(".txt"), durable=False) as file:
                    file.write(label_text(one.boxes).encode())
                paths[picture] = link
        return paths

    def _write_difficult(self, valid: list[Labelled]) -> list[Path]:
        make_folder(self._difficult)
        paths = [self._difficult / f"{index}.txt" for index in range(len(valid))]
        for path, one in zip(paths, valid, strict=True):
            with atomic_write(path, durable=False) as file:
                file.write(label_text(one.difficult).encode())
        return [path.with_suffix(".jpg") for path in paths]  # the list names pictures


def _link(picture: Path, link: Path) -> None:
    """Windows allows symbolic links only to some users, and hard links only within a drive."""
    with suppress(OSError):
        link.unlink()
    for make in link.symlink_to, link.hardlink_to:
        with suppress(OSError, NotImplementedError):
            return make(picture)
    with atomic_write(link, durable=False) as copy, picture.open("rb") as original:
        shutil.copyfileobj(original, copy)


def _write(path: Path, lines: Iterable[object]) -> None:
    with atomic_write(path) as file:
        file.write("".join(f"{line}\n" for line in lines).encode("utf-8", "surrogateescape"))

"""Where a classifier's classes and pictures lie, as a .data file or a plain folder tells."""

from dataclasses import dataclass
from pathlib import Path

from numba_darknet.errors import DarknetError, Place
from numba_darknet.formats.class_labels import LabelledPicture, class_folders, read_labelled
from numba_darknet.formats.datafile import DataFile, read_data
from numba_darknet.formats.entries import Entry
from numba_darknet.formats.names import read_names

_VALIDATION_FOLDERS = "valid", "val", "validation", "test"
_DEFAULT_TOP = 5
_UNSUPPORTED = "tag", "leaves"


@dataclass(frozen=True)
class ClassData:
    file: DataFile
    labels: list[str]  # as they stand in paths
    names: list[str]  # as they are shown
    top: int

    @property
    def named_by_folders(self) -> bool:
        return self.file.labels is None and self.file.names is None

    def pictures(self, key: str) -> list[LabelledPicture]:
        """Those of "train" or "valid"."""
        return read_labelled(self.file.require(key), self.labels, self.file.path.parent)


def read_class_data(path: Path, classes: int, cfg: Path) -> ClassData:
    """`cfg` has `classes` outputs."""
    data = _describe_folder(path) if path.is_dir() else read_data(path)
    for key in _UNSUPPORTED:
        if key in data.entries and data.entries[key].text != "0":
            raise data.place(key).error(f"{key} is not supported.", "Remove the line.")
    if data.classes not in (None, classes):
        raise _other_count(data.place("classes"), data.classes, classes, cfg)
    names = read_names(data.require("names"), classes) if data.names else None
    if data.labels:
        labels = read_names(data.require("labels"), classes)
    else:
        labels = names or _folder_names(data, classes, cfg)
    return ClassData(data, labels, names or labels, min(data.top or _DEFAULT_TOP, classes))


def _describe_folder(folder: Path) -> DataFile:
    """It holds train/ and perhaps valid/, each with a folder per class, or else those folders."""
    held_out = (folder / name for name in _VALIDATION_FOLDERS if (folder / name).is_dir())
    paths = {"train": folder, "valid": None}
    if (folder / "train").is_dir():
        paths = {"train": folder / "train", "valid": next(held_out, None)}
    entries = {key: Entry(key, f'"{path}"', Place(folder)) for key, path in paths.items() if path}
    return DataFile(folder, entries, train=paths["train"], valid=paths["valid"])


def _folder_names(data: DataFile, classes: int, cfg: Path) -> list[str]:
    folders = [path for path in (data.train, data.valid) if path and path.is_dir()]
    if not folders:
        data.require("train" if data.train else "valid")
        raise data.place("labels").error(
            "labels is not set, so the pictures' classes are unknown.",
            "Add labels = labels.txt, with a class on each line, or let train name a folder that "
            "has a folder for each class.",
        )
    names = [path.name for path in class_folders(folders[0])]
    if len(names) != classes:
        raise _other_count(Place(folders[0]), len(names), classes, cfg)
    return names


def _other_count(place: Place, count: int | None, classes: int, cfg: Path) -> DarknetError:
    return place.error(
        f"there are {count} classes here, but {cfg} has {classes} outputs.",
        f"Set filters={count} in its last [convolutional], or output={count} in its last "
        "[connected].",
    )

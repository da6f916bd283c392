"""A classifier's pictures, whose paths tell their classes: in a list, or a folder per class."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

from numba_darknet.errors import DarknetError, Place, raise_all
from numba_darknet.formats.lists import scan_list
from numba_darknet.formats.sources import is_picture
from numba_darknet.formats.spelling import composed, is_hidden_file
from numba_darknet.formats.text import Doubts, nearest, quote

_WORD = re.compile(r"\d+|[^\W\d_]+|.")


@dataclass(frozen=True)
class LabelledPicture:
    picture: Path
    class_id: int


def class_folders(folder: Path) -> list[Path]:
    """In the order of their class numbers: 2 comes before 10."""
    try:
        found = [p for p in folder.iterdir() if p.is_dir() and not is_hidden_file(p.name)]
    except OSError as error:
        cause = f"cannot be read: {error.strerror}."
        raise Place(folder).error(cause, "Check its permissions.") from None
    if not found:
        raise Place(folder).error(
            "this folder has no subfolders.", "Put each class's pictures in a folder of its name."
        )
    if all(path.name.isdecimal() for path in found):
        return sorted(found, key=lambda path: (int(path.name), path.name))
    return sorted(found, key=lambda path: path.name)


def read_labelled(source: Path, labels: Sequence[str], *also_in: Path) -> list[LabelledPicture]:
    """From a list or a folder of classes. Faults are reported together; no picture is decoded."""
    ids = {composed(label): class_id for class_id, label in reversed(list(enumerate(labels)))}
    return _from_folders(source, ids) if source.is_dir() else _from_list(source, ids, also_in)


def _from_folders(source: Path, ids: dict[str, int]) -> list[LabelledPicture]:
    samples, faults, doubts = [], [], Doubts()
    for folder in class_folders(source):
        if (name := composed(folder.name)) not in ids:
            guess = nearest(name, ids)
            fix = f"Did you mean {quote(guess)}?" if guess else "Rename it, or move it away."
            faults.append(Place(folder).error("no class has this folder's name.", fix))
            continue
        pictures = [
            path
            for path in sorted(folder.rglob("*"))
            if not any(map(is_hidden_file, path.relative_to(folder).parts)) and is_picture(path)
        ]
        if not pictures:
            doubts.add("empty", Place(folder), "this class has no pictures.")
        samples += [LabelledPicture(picture, ids[name]) for picture in pictures]
    raise_all(faults)
    if not samples:
        raise Place(source).error("its subfolders hold no pictures.", "Check the path.")
    for path in sorted(source.iterdir()):
        if not is_hidden_file(path.name) and is_picture(path):
            doubts.add("loose", Place(path), "this picture is in no class's folder; left out.")
    doubts.report()
    return samples


def _from_list(source: Path, ids: dict[str, int], also_in: Sequence[Path]) -> list[LabelledPicture]:
    pictures, missing = scan_list(source, *also_in)
    faults: list[DarknetError] = [missing] if missing else []
    samples, doubts = [], Doubts()
    for picture in pictures:
        typed = Path(composed(str(picture)))
        found = _labels_named(typed, ids)
        if not found and (found := _labels_inside_words(typed, ids)):
            doubt = f"taken as {quote(found[0])}, which is only part of a word in its path."
            doubts.add("part", Place(picture), doubt)
        if len(found) == 1:
            samples.append(LabelledPicture(picture, ids[found[0]]))
            continue
        cause = " and ".join(map(quote, found)) or "no class"
        fix = "Put it in a folder named after its class, or that one label in its file name."
        faults.append(Place(picture).error(f"its path, listed in {source}, names {cause}.", fix))
    raise_all(faults)
    doubts.report()
    return samples


def _labels_named(picture: Path, ids: dict[str, int]) -> list[str]:
    """Darknet takes any part of the path, and so finds a cat in /location/dog_1.jpg."""
    folder = picture.parent
    if folder.name in ids:
        return [folder.name]
    above = [path.name for path in folder.parents if path.name in ids]
    return _labels_as_words(picture.stem, ids) or _labels_as_words(folder.name, ids) or above[:1]


def _labels_as_words(name: str, ids: dict[str, int]) -> list[str]:
    """The "dog" of "hot_dog" does not count if the whole is a label too."""
    edges = [0, *(word.end() for word in _WORD.finditer(name))]
    spans = [(start, end) for start, end in combinations(edges, 2) if name[start:end] in ids]
    widest = (
        name[start:end]
        for start, end in spans
        if sum(first <= start and end <= last for first, last in spans) == 1
    )
    return list(dict.fromkeys(widest))


def _labels_inside_words(picture: Path, ids: dict[str, int]) -> list[str]:
    text = f"{picture.parent.name}/{picture.stem}"
    found = [label for label in ids if label in text and not label.isdecimal()]
    return [label for label in found if sum(label in other for other in found) == 1]

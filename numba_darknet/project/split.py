"""Which pictures train and which validate."""

import random
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from numba_darknet.errors import DarknetError, Place
from numba_darknet.formats import limits
from numba_darknet.formats.text import read_lines
from numba_darknet.project.collection import Labelled, Source

_DEFAULT_SHARE = 0.2
_MOST_VALID = 5000  # more would slow every validation, and hardly sharpen it
_PARTS = {"train": "train", "training": "train", "test": "test", "testing": "test"} | dict.fromkeys(
    ("val", "valid", "validation"), "valid"
)


@dataclass(frozen=True)
class Split:
    train: list[Labelled]
    valid: list[Labelled]
    origin: str


def part_named(name: str) -> str | None:
    """The part that a name like train2017 or instances_val stands for."""
    parts = {_PARTS[word] for word in re.findall("[a-z]+", name.lower()) if word in _PARTS}
    return parts.pop() if len(parts) == 1 else None


def split_pictures(
    pictures: list[Labelled], source: Source, share: float | None, seed: int
) -> Split:
    """The data's own split, unless it has none or `share` asks for a new one."""
    if share is None:
        listed = _listed_parts(source)
        parts: dict[str, list[Labelled]] = {"train": [], "valid": [], "test": []}
        for one in pictures:
            part = one.part or _folder_part(one.picture, source) or listed.get(one.picture)
            parts[part or "train"].append(one)
        train, valid, test = parts.values()
        if _has_boxes(train) and _has_boxes(valid):
            held_out = f"; its {len(test)} test pictures are left out" if test else ""
            return Split(train, valid, f"the data's own split{held_out}")
        if _has_boxes(train) and _has_boxes(test):
            return Split(train, test, "the data's own split, whose test pictures validate")
        share = min(_DEFAULT_SHARE, _MOST_VALID / len(pictures))
    return _random_split(pictures, source, share, seed)


def _random_split(pictures: list[Labelled], source: Source, share: float, seed: int) -> Split:
    """Every class stays in training, and validates too if two pictures show it."""
    if not 0 < share < 1:
        raise Place(f"--valid-share {share:g}").error("leaves one list empty.", "Try 0.2.")
    classes = {one.picture: set(one.boxes[:, 0].tolist()) for one in pictures}
    order = sorted(classes)
    random.Random(seed).shuffle(order)
    left = Counter(class_id for shown in classes.values() for class_id in shown)
    chosen: set[Path] = set()
    covered: set[float] = set()
    wanted = min(max(1, round(share * len(order))), len(order) - 1)
    for only_new_classes in True, False:
        for picture in order:
            shown = classes[picture]
            needed = shown - covered if only_new_classes else len(chosen) < wanted
            if needed and picture not in chosen and all(left[class_id] > 1 for class_id in shown):
                chosen.add(picture)
                covered |= shown
                left.subtract(shown)
    if not covered:
        raise Place(source.folder).error(
            "too few pictures have boxes to both train and validate.", "Label more pictures."
        )
    train = [one for one in pictures if one.picture not in chosen]
    valid = [one for one in pictures if one.picture in chosen]
    return Split(train, valid, f"a random split with seed {seed}")


def _has_boxes(pictures: list[Labelled]) -> bool:
    return any(len(one.boxes) for one in pictures)


def _folder_part(picture: Path, source: Source) -> str | None:
    if not picture.is_relative_to(source.folder):
        return None
    folders = picture.relative_to(source.folder).parts[-2::-1]
    # Only names like val or train2017: "train station" is a subject, not a part.
    return next(
        (_PARTS[n] for f in folders if (n := f.lower().rstrip("0123456789")) in _PARTS), None
    )


def _listed_parts(source: Source) -> dict[Path, str]:
    """From lists like Darknet's train.txt and those in VOC's ImageSets/Main."""
    lists = [path for path in source.ending_in(".txt") if path.stem.lower() in _PARTS]
    lists = [path for path in lists if path.parent.name == "Main"] or lists
    parts = {}
    for part in "test", "valid", "train":  # a picture that is on two lists only trains
        for path in (path for path in lists if _PARTS[path.stem.lower()] == part):
            with suppress(DarknetError):
                for line in read_lines(path, "a list", limits.LIST_BYTES, limits.LIST_LINES):
                    if picture := source.find_picture(line.text, path):
                        parts[picture] = part
    return parts

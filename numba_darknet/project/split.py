"""Which pictures train and which validate."""

import random
import re
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

from numba_darknet.errors import Place, raise_all
from numba_darknet.project.collection import Labelled
from numba_darknet.project.parts import folder_part, listed_parts
from numba_darknet.project.source import Source

_DEFAULT_SHARE = 0.2
_MOST_VALID = 5000  # more would slow every validation, and hardly sharpen it
_ROBOFLOW_COPY = re.compile(r"\.rf\.\w+\.\w+$")


@dataclass(frozen=True)
class Split:
    train: list[Labelled]
    valid: list[Labelled]
    origin: str


def split_pictures(
    pictures: list[Labelled], source: Source, share: float | None, seed: int
) -> Split:
    """The data's own split, unless it has none or `share` asks for a new one."""
    if share is not None:
        return _random_split(pictures, source, share, seed)
    train, valid, test = _own_parts(pictures, source)
    held_out = f"; its {len(test)} test pictures are left out" if test else ""
    if _has_boxes(train) and _has_boxes(valid):
        return Split(train, valid, f"the data's own split{held_out}")
    if _has_boxes(train) and _has_boxes(test):
        return Split(train, test + valid, "the data's own split, whose test pictures validate")
    # A part without any box was published without its labels: its pictures are no background.
    pool = next(filter(_has_boxes, (train, valid, test)), pictures)
    split = _random_split(pool, source, min(_DEFAULT_SHARE, _MOST_VALID / len(pool)), seed)
    others = len(train) + len(valid) + len(test) - len(pool)
    held_out = f"; {others} pictures of its other parts are left out" if others > 0 else ""
    return replace(split, origin=split.origin + held_out)


def _own_parts(pictures: list[Labelled], source: Source) -> list[list[Labelled]]:
    source = source.trial()
    listed = {} if all(one.part for one in pictures) else listed_parts(source)
    raise_all(source.faults)
    has_list = set(listed.values())
    parts: dict[str, list[Labelled]] = {"train": [], "valid": [], "test": []}
    for one in pictures:
        part = one.part or listed.get(one.picture)
        by_folder = folder_part(one.picture, source) or folder_part(one.labels, source) or "train"
        if part or by_folder not in has_list:
            parts[part or by_folder].append(one)
        else:
            message = "no list names this picture, so it is left out. --valid-share uses all."
            source.doubts.add("unlisted", Place(one.picture), message)
    source.doubts.report()
    return list(parts.values())


def _random_split(pictures: list[Labelled], source: Source, share: float, seed: int) -> Split:
    """Every class stays in training, and validates too if two pictures show it."""
    if not 0 < share < 1:
        raise Place(f"--valid-share {share:g}").error("leaves one list empty.", "Try 0.2.")
    classes: dict[Path, set[float]] = {}
    for one in pictures:
        classes.setdefault(_original(one), set()).update(one.boxes[:, 0].tolist())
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
    train = [one for one in pictures if _original(one) not in chosen]
    valid = [one for one in pictures if _original(one) in chosen]
    return Split(train, valid, f"a random split with seed {seed}")


def _has_boxes(pictures: list[Labelled]) -> bool:
    return any(len(one.boxes) for one in pictures)


def _original(one: Labelled) -> Path:
    """Roboflow's augmented copies of a photo must not be on both sides."""
    name = _ROBOFLOW_COPY.sub("", one.picture.name)
    return one.picture if name == one.picture.name else Path(name)

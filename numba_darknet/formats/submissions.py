"""The files of Darknet's `detector valid`, which VOC's and COCO's scorers read."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from numba_darknet.errors import Place
from numba_darknet.formats.files import atomic_write
from numba_darknet.results import Detection

# A picture, its detections, and its width and height.
Result = tuple[Path, Sequence[Detection], tuple[int, int]]

_COCO_IDS = [n for n in range(1, 91) if n not in (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)]
_NOT_IN_FILE_NAMES = re.compile(r'[\x00-\x1f/\\:*?"<>|]')


def write_voc(prefix: str, results: Iterable[Result], names: Sequence[str]) -> None:
    """A file for each class's name, with pixels counted from 1."""
    paths = [f"{prefix}{_NOT_IN_FILE_NAMES.sub('_', name)}.txt" for name in names]
    texts = {path: bytearray() for path in paths}
    for picture, detections, (width, height) in results:
        for one in detections:
            left, top, right, bottom = (edge + 1 for edge in one.xyxy)
            box = max(left, 1), max(top, 1), min(right, width), min(bottom, height)
            line = f"{picture.stem} {one.confidence:f} {' '.join(f'{edge:f}' for edge in box)}\n"
            texts[paths[one.class_id]] += line.encode(errors="surrogateescape")
    for path, text in texts.items():
        with atomic_write(path, durable=False) as file:
            file.write(text)


def write_coco(path: Path, results: Iterable[Result], classes: int) -> None:
    """With COCO's own ids for its 80 classes, and the digits that end a picture's name."""
    if classes > len(_COCO_IDS):
        raise Place("eval=coco").error(
            f"COCO has {len(_COCO_IDS)} classes, but this network has {classes}.",
            "Use nd map --coco-results FILE.",
        )
    owners: dict[int, Path] = {}
    separator = ""
    with atomic_write(path) as file:
        file.write(b"[")
        for picture, detections, (width, height) in results:
            image_id = _image_id(picture, owners)
            for one in detections:
                left, top, right, bottom = one.xyxy
                left, top = max(left, 0), max(top, 0)
                box = left, top, min(right, width) - left, min(bottom, height) - top
                record = (
                    f'{{"image_id":{image_id}, "category_id":{_COCO_IDS[one.class_id]}, '
                    f'"bbox":[{", ".join(f"{value:f}" for value in box)}], '
                    f'"score":{one.confidence:f}}}'
                )
                file.write(f"{separator}\n{record}".encode())
                separator = ","
        file.write(b"\n]\n")


def _image_id(picture: Path, owners: dict[int, Path]) -> int:
    digits = re.search("[0-9]+$", picture.stem)
    if not digits or owners.setdefault(int(digits[0]), picture) != picture:
        raise Place(picture).error(
            "its name does not end in a number of its own, which would be its image_id.",
            "Rename it, or use nd map --coco-results FILE --coco-annotations FILE.",
        )
    return int(digits[0])

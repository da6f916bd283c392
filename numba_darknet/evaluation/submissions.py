"""Detections in the files that VOC's and COCO's scorers read."""

import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from numba_darknet.data.resize import Size
from numba_darknet.formats.coco import Id
from numba_darknet.formats.files import atomic_write
from numba_darknet.postprocess.results import Detection, corners

_NOT_IN_FILE_NAMES = re.compile(r'[\x00-\x1f/\\:*?"<>|]')

Result = tuple[int, Sequence[Detection], Size]  # of the picture with that index


class CocoResults:
    """`images` and `categories` are the ids of the pictures and of the classes."""

    def __init__(self, images: Sequence[Id], categories: Sequence[Id], *, clip: bool) -> None:
        self._images, self._categories, self._clip = images, categories, clip
        self._lines: list[str] = []

    def add(self, index: int, detections: Sequence[Detection], size: Size) -> None:
        for one in detections:
            left, top, right, bottom = _corners(one, size, self._clip)
            result = {
                "image_id": self._images[index],
                "category_id": self._categories[one.class_id],
                "bbox": [round(value, 3) for value in (left, top, right - left, bottom - top)],
                "score": round(one.confidence, 7),
            }
            self._lines.append(json.dumps(result))

    def save(self, path: Path) -> None:
        with atomic_write(path, marked=True) as file:
            file.write(("[\n" + ",\n".join(self._lines) + "\n]\n").encode())


def voc_paths(prefix: str, names: Sequence[str]) -> list[Path]:
    """The file of each class."""
    return [Path(f"{prefix}{_NOT_IN_FILE_NAMES.sub('_', name)}.txt") for name in names]


def write_voc(paths: Sequence[Path], pictures: Sequence[Path], results: Iterable[Result]) -> None:
    """Pixels count from 1."""
    texts = {path: bytearray() for path in paths}
    for index, detections, size in results:
        for one in detections:
            left, top, right, bottom = (edge + 1 for edge in _corners(one, size, clip=True))
            box = " ".join(f"{v:f}" for v in (left, top, min(right, size[0]), min(bottom, size[1])))
            line = f"{pictures[index].stem} {one.confidence:f} {box}\n"
            texts[paths[one.class_id]] += line.encode(errors="surrogateescape")
    for path, text in texts.items():
        with atomic_write(path, durable=False, marked=True) as file:
            file.write(text)


def _corners(detection: Detection, size: Size, clip: bool) -> list[float]:
    edges = zip(corners(detection.box, size), size * 2, strict=True)
    return [min(max(edge, 0), side) if clip else edge for edge, side in edges]

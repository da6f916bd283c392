"""What `nd detect` saves: drawn pictures, label files and Darknet's JSON."""

import math
import os
from collections.abc import Sequence
from itertools import compress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from numba_darknet.drawing import draw_detections
from numba_darknet.errors import Place
from numba_darknet.formats.files import atomic_write, exists
from numba_darknet.formats.labels import label_path
from numba_darknet.results import Detection

_LONGEST_STEM = 200  # bytes; file systems allow 255 for the whole name
_LONGEST_JPEG_SIDE = 65_500


def output_stems(pictures: Sequence[Path], out: Path) -> list[Path]:
    """For each picture a path of its own in `out`, to which a suffix is yet to be added."""
    stems: list[Path] = []
    used: set[str] = set()
    last_number: dict[str, int] = {}
    for picture in pictures:
        base = stem = os.fsdecode(os.fsencode(picture.stem)[:_LONGEST_STEM])
        while stem.casefold() in used:  # some file systems ignore case
            last_number[base] = last_number.get(base, 1) + 1
            stem = f"{base}-{last_number[base]}"
        used.add(stem.casefold())
        stems.append(out / stem)
    return stems


def refuse_overwriting_sources(
    pictures: Sequence[Path], out: Path, *, drawings: bool, labels: bool
) -> None:
    """Raise if a file to be saved is one of the pictures, or its ground truth."""
    if not out.is_dir():
        return
    sources = [*pictures, *map(label_path, pictures)] if labels else pictures
    precious = {_identity(path): path for path in sources if exists(path)}
    for picture, stem in zip(pictures, output_stems(pictures, out), strict=True):
        for suffix in compress((_drawing_suffix(picture), ".txt"), (drawings, labels)):
            path = Path(f"{stem}{suffix}")
            if exists(path) and _identity(path) in precious:
                raise Place(out).error(
                    f"saving here would overwrite {precious[_identity(path)]}.",
                    "Choose another folder with --out.",
                )


def _identity(path: Path) -> tuple[int, int]:
    """The same for every spelling of a file and every link to it."""
    status = path.stat()
    return status.st_dev, status.st_ino


def _drawing_suffix(source: Path) -> str:
    return ".png" if source.suffix.lower() == ".png" else ".jpg"


def save_drawing(
    stem: Path, source: Path, pixels: NDArray[np.uint8], detections: Sequence[Detection]
) -> None:
    image = draw_detections(pixels, detections)
    suffix = _drawing_suffix(source)
    with atomic_write(f"{stem}{suffix}") as file:
        if suffix == ".png":
            image.save(file, "PNG", compress_level=1)
        else:
            image.thumbnail((_LONGEST_JPEG_SIDE, _LONGEST_JPEG_SIDE))
            image.save(file, "JPEG", quality=90, subsampling=0)  # keeps coloured text sharp


def save_labels(stem: Path, detections: Sequence[Detection]) -> None:
    """A label file that can be trained on: each box once, with its best class, and clipped."""
    best: dict[tuple[float, float, float, float], int] = {}
    for detection in detections:
        best.setdefault(detection.box, detection.class_id)
    lines = []
    for (x, y, w, h), class_id in best.items():
        left, right = max(x - w / 2, 0), min(x + w / 2, 1)
        top, bottom = max(y - h / 2, 0), min(y + h / 2, 1)
        box = (left + right) / 2, (top + bottom) / 2, right - left, bottom - top
        if box[2] >= 1e-6 and box[3] >= 1e-6:
            lines.append(f"{class_id} {' '.join(f'{value:.6f}' for value in box)}\n")
    with atomic_write(f"{stem}.txt") as file:
        file.write("".join(lines).encode())


def frame_record(
    frame_id: int, picture: Path, detections: Sequence[Detection]
) -> dict[str, object]:
    """One picture's entry in the format of Darknet's `-out`."""
    objects = [
        {
            "class_id": detection.class_id,
            "name": detection.name,
            "confidence": _number(detection.confidence),
            "relative_coordinates": {
                key: _number(value)
                for key, value in zip(
                    ("center_x", "center_y", "width", "height"), detection.box, strict=True
                )
            },
        }
        for detection in detections
    ]
    return {"frame_id": frame_id, "filename": str(picture), "objects": objects}


def _number(value: float) -> float | None:
    """JSON has no infinity, which a diverged network can predict."""
    return round(value, 6) if math.isfinite(value) else None

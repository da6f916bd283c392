"""A sheet of training pictures as the network gets them, with their boxes."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from numba_darknet.data.augment import Augmenter
from numba_darknet.formats.files import atomic_write
from numba_darknet.plots.drawing import draw_detections
from numba_darknet.postprocess.results import Detection, corners

_COLUMNS, _ROWS, _GAP = 4, 3, 6
TILE_SIDE = 480


def save_sheet(
    path: Path,
    augmenter: Augmenter,
    shape: tuple[int, int, int],
    rows_per_update: int,
    names: list[str],
) -> None:
    """The first rows that `augmenter` makes, each of that `shape`."""
    _, height, width = shape
    scale = TILE_SIDE / max(width, height)
    size = max(1, round(width * scale)), max(1, round(height * scale))
    across, down = size[0] + _GAP, size[1] + _GAP
    sheet = Image.new("RGB", (_COLUMNS * across + _GAP, _ROWS * down + _GAP), "white")
    planes = np.empty(shape, np.float32)
    for index in range(_COLUMNS * _ROWS):
        iteration, row = divmod(index, rows_per_update)
        boxes = augmenter.fill(planes, iteration + 1, row)
        corner = _GAP + index % _COLUMNS * across, _GAP + index // _COLUMNS * down
        sheet.paste(_tile(planes, boxes, names, size), corner)
    with atomic_write(path, marked=True) as file:
        sheet.save(file, "JPEG" if path.suffix.lower() in (".jpg", ".jpeg") else "PNG", quality=92)


def _tile(
    planes: NDArray[np.float32], boxes: NDArray[np.float32], names: list[str], size: tuple[int, int]
) -> Image.Image:
    colours = planes[:3] if len(planes) > 2 else planes[[0, 0, 0]]
    pixels = np.rint(colours.clip(0, 1) * 255).astype(np.uint8).transpose(1, 2, 0)
    truths = [
        Detection(int(class_id), names[int(class_id)], 1, tuple(box), corners(box, size))
        for class_id, *box in boxes.tolist()
    ]
    return draw_detections(Image.fromarray(pixels).resize(size), truths, confidences=False)

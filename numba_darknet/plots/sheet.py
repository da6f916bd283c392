"""A sheet of training pictures as the network gets them, with their boxes."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from numba_darknet.data.augment import Augmentation, Augmenter
from numba_darknet.formats.files import atomic_write
from numba_darknet.graph.graph import Graph
from numba_darknet.plots.drawing import draw_detections
from numba_darknet.postprocess.results import Detection
from numba_darknet.training.inputs import Inputs
from numba_darknet.training.settings import augmentation_of

_COLUMNS, _ROWS, _GAP = 4, 3, 6
_TILE_SIDE = 480


def save_sheet(path: Path, inputs: Inputs, graph: Graph | None, seed: int) -> None:
    """The rows that a run with this seed starts with; without a cfg, pictures as they are."""
    shape = tuple(graph.input) if graph else (3, _TILE_SIDE, _TILE_SIDE)
    channels, height, width = shape
    options = augmentation_of(graph) if graph else Augmentation(letter_box=True)
    augmenter = Augmenter(inputs.train, inputs.pictures, options, (channels, height, width), seed)
    scale = _TILE_SIDE / max(width, height)
    size = max(1, round(width * scale)), max(1, round(height * scale))
    across, down = size[0] + _GAP, size[1] + _GAP
    sheet = Image.new("RGB", (_COLUMNS * across + _GAP, _ROWS * down + _GAP), "white")
    planes = np.empty(shape, np.float32)
    for index in range(_COLUMNS * _ROWS):
        iteration, row = divmod(index, graph.net.rows_per_update if graph else 1)
        boxes = augmenter.fill(planes, iteration + 1, row)
        corner = _GAP + index % _COLUMNS * across, _GAP + index // _COLUMNS * down
        sheet.paste(_tile(planes, boxes, inputs.names, size), corner)
    with atomic_write(path, marked=True) as file:
        sheet.save(file, "JPEG" if path.suffix.lower() in (".jpg", ".jpeg") else "PNG", quality=92)


def _tile(
    planes: NDArray[np.float32], boxes: NDArray[np.float32], names: list[str], size: tuple[int, int]
) -> Image.Image:
    colours = planes[:3] if len(planes) > 2 else planes[[0, 0, 0]]
    pixels = np.rint(colours.clip(0, 1) * 255).astype(np.uint8).transpose(1, 2, 0)
    width, height = size
    truths = []
    for class_id, x, y, w, h in boxes.tolist():
        corners = (
            (x - w / 2) * width,
            (y - h / 2) * height,
            (x + w / 2) * width,
            (y + h / 2) * height,
        )
        truths.append(Detection(int(class_id), names[int(class_id)], 1, (x, y, w, h), corners))
    return draw_detections(Image.fromarray(pixels).resize(size), truths, confidences=False)

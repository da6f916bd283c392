"""Printing and drawing the lists of `detect_image`."""

import random
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from numba_darknet.plots.drawing import legible_name

Colour = tuple[int, int, int]
Found = Iterable[tuple[Any, Any, Sequence[float]]]

_TEXT_SIZE = 14


def bbox2points(bbox: Sequence[float]) -> tuple[int, int, int, int]:
    """From a centre and a size to the rounded left, top, right and bottom."""
    x, y, w, h = map(float, bbox)
    return round(x - w / 2), round(y - h / 2), round(x + w / 2), round(y + h / 2)


def class_colors(names: Iterable[str]) -> dict[str, Colour]:
    """Three random bytes for each name. `random.seed` fixes them, and its state stays as it is."""
    copy = random.Random()
    copy.setstate(random.getstate())
    byte = partial(copy.randint, 0, 255)
    return {name: (byte(), byte(), byte()) for name in names}


def print_detections(detections: Found, coordinates: bool = False) -> None:
    """A line for each. `left_x` and `top_y` are the corner, where Darknet's prints the centre."""
    print("\nObjects:")
    for name, confidence, (x, y, w, h) in detections:
        place = (
            f"    (left_x: {x - w / 2:.0f}   top_y:  {y - h / 2:.0f}   "
            f"width:   {w:.0f}   height:  {h:.0f})"
        )
        print(f"{name}: {confidence}%{place if coordinates else ''}")


def draw_boxes(
    detections: Found, image: NDArray[Any], colors: Mapping[Any, Sequence[int]]
) -> NDArray[Any]:
    """Draws on `image` itself, and returns it. Colours are in the order of its channels."""
    pixels = (image[..., None] if image.ndim == 2 else image)[..., :3]
    for name, confidence, bbox in detections:
        colour = np.array(colors[name][: pixels.shape[2]])
        left, top, right, bottom = bbox2points(bbox)
        across, down = _span(left, right + 1), _span(top, bottom + 1)
        for row, column in (top, left), (bottom, right):
            pixels[_span(row, row + 1), across] = pixels[down, _span(column, column + 1)] = colour
        if right >= 0 and bottom >= 0:
            text = name.decode(errors="replace") if isinstance(name, bytes) else str(name)
            _write(pixels, f"{text} [{float(confidence):.2f}]", left, top, colour)
    return image


def _span(start: int, end: int) -> slice:
    return slice(max(start, 0), max(end, 0))


def _write(pixels: NDArray[Any], text: str, left: int, top: int, colour: NDArray[Any]) -> None:
    """Above the box if there is room, else inside it."""
    legible, font = legible_name(text, _TEXT_SIZE)
    height = _TEXT_SIZE + 4
    row, column = top - height if top >= height else max(top, 0), max(left, 0)
    patch = pixels[row : row + height, column : column + int(font.getlength(legible)) + 2]
    ink = Image.new("L", patch.shape[1::-1])
    ImageDraw.Draw(ink).text((1, 0), legible, fill=255, font=font)
    patch[...] = patch + (colour - patch) * (np.asarray(ink)[..., None] / 255)

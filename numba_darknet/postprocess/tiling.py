"""Cutting a picture into overlapping tiles of the network's size.

The first tiles have the picture's own scale. Then the picture is halved and tiled again, until it
nearly fits the network. So an object of any size lies whole in some tile, and fills a fair part of
it. All the coarser scales together add a third to the work.
"""

import math
from collections.abc import Iterator

import numpy as np
from PIL import Image

from numba_darknet.data.batching import Pixels
from numba_darknet.data.resize import Size

Window = tuple[int, int, int, int]  # left, top, right and bottom, in the picture's pixels

_OVERLAP = 0.5  # the least, as a share of a tile
_NEARLY_FITS = 1.2  # a picture that must shrink by no more than this gains nothing from tiles


def needs_tiles(picture: Pixels, tile: Size) -> bool:
    return bool(max(picture.shape[1] / tile[0], len(picture) / tile[1]) > _NEARLY_FITS)


def tiles_of(picture: Pixels, tile: Size) -> Iterator[tuple[Window, Pixels]]:
    """Where the picture is narrower or lower than a tile, so are its tiles."""
    (height, width, _), scale = picture.shape, 1
    while needs_tiles(picture, tile):
        for top in _starts(len(picture), tile[1]):
            for left in _starts(picture.shape[1], tile[0]):
                right, bottom = left + tile[0], top + tile[1]
                end = min(right * scale, width), min(bottom * scale, height)
                yield (left * scale, top * scale, *end), picture[top:bottom, left:right]
        picture, scale = _halved(picture), 2 * scale


def _starts(length: int, tile: int) -> list[int]:
    steps = math.ceil((length - tile) / (tile * (1 - _OVERLAP)))
    return [0, *(step * (length - tile) // steps for step in range(1, steps + 1))]


def _halved(picture: Pixels) -> Pixels:
    planes = (Image.fromarray(plane).reduce(2) for plane in picture.transpose(2, 0, 1))
    return np.stack([np.asarray(plane) for plane in planes], axis=2)

"""RGB pixels that lie four bytes apart, as Pillow's decoders write them.

Packing a photo's pixels into three bytes takes half as long as decoding it, although a resize
reads only a few of its rows. So a JPEG is decoded straight into an array, and resized from there.
"""

import os
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFile

PIXEL_BYTES = 4

_MOST_METADATA_BYTES = 16 << 20
_TILE = 256  # pixels on a side, so that a turned copy stays in the cache
# By EXIF orientation: whether the stored picture is transposed, then its steps down and across.
_TURNS = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}


def is_padded(pixels: NDArray[Any]) -> bool:
    """Whether this is the first three channels of a contiguous (H, W, 4) array of bytes."""
    if pixels.shape[2:] != (3,) or pixels.dtype != np.uint8:
        return False
    return pixels.strides == (pixels.shape[1] * PIXEL_BYTES, PIXEL_BYTES, 1)


def decode_padded(image: Image.Image, orientation: int) -> NDArray[np.uint8] | None:
    """The upright pixels of a newly opened JPEG, or None unless it is whole and in RGB."""
    if not isinstance(image, ImageFile.ImageFile) or image.mode != "RGB" or not image.fp:
        return None
    words = np.empty((image.height, image.width), np.uint32)
    if image.fp.seek(0, os.SEEK_END) > words.nbytes + _MOST_METADATA_BYTES:
        return None
    image.fp.seek(0)
    window = Image.frombuffer("RGBX", image.size, words, "raw", "RGBX", 0, 1)
    try:
        window.frombytes(image.fp.read(), "jpeg", "RGBX", "")
    except ValueError:
        return None
    if not window.readonly:  # Pillow has moved the pixels to memory of its own
        return None
    return _upright(words, orientation)[..., None].view(np.uint8)[..., :3]


def _upright(words: NDArray[np.uint32], orientation: int) -> NDArray[np.uint32]:
    if orientation not in _TURNS:
        return words
    is_transposed, down, across = _TURNS[orientation]
    if not is_transposed:
        return words[::down, ::across].copy()
    turned = words.T[::down, ::across]
    upright = np.empty(turned.shape, np.uint32)
    for top in range(0, len(upright), _TILE):
        for left in range(0, len(upright[0]), _TILE):
            tile = slice(top, top + _TILE), slice(left, left + _TILE)
            upright[tile] = turned[tile]
    return upright

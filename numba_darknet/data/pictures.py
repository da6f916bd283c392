"""Decoded training pictures, kept in memory as far as a budget allows."""

import threading
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from numba_darknet.formats.pictures import read_picture

# Fresh memory is slow to come by, so the rest fills in the background, beside the first steps.
_MOST_BYTES_AT_START = 2**29


class PictureCache:
    """The first pictures to come stay: with uniform draws, no other choice would hit more often."""

    def __init__(self, channels: int, budget_bytes: int) -> None:
        self._channels = channels
        self._free_bytes = self._budget_bytes = budget_bytes
        self._kept: dict[Path, NDArray[np.uint8]] = {}
        self._lock = threading.Lock()

    def check(self, path: Path) -> None:
        """Raises if the picture cannot be decoded. The first few are kept on the way."""
        if self._budget_bytes - self._free_bytes < min(self._budget_bytes, _MOST_BYTES_AT_START):
            self.framed(path)
        else:
            read_picture(path, self._channels)

    def framed(self, path: Path) -> NDArray[np.uint8]:
        """The picture inside a one-pixel frame of its mean colour, which a wider crop repeats."""
        picture = self._kept.get(path)
        if picture is None:
            picture = _frame(read_picture(path, self._channels))
            with self._lock:
                if picture.nbytes <= self._free_bytes and path not in self._kept:
                    self._free_bytes -= picture.nbytes
                    self._kept[path] = picture
        return picture


def _frame(picture: NDArray[np.uint8]) -> NDArray[np.uint8]:
    height, width, channels = picture.shape
    # Rows first: NumPy is slow to sum along an axis of three.
    total = picture.sum(axis=0, dtype=np.uint64).sum(axis=0)
    framed = np.empty((height + 2, width + 2, channels), np.uint8)
    framed[[0, -1]] = framed[:, [0, -1]] = np.rint(total / (height * width))
    framed[1:-1, 1:-1] = picture
    return framed

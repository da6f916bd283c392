"""Many pictures for one call: telling them from one, and reading them in batches."""

import os
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import islice
from typing import Any, TypeGuard, cast

import numpy as np
from numpy.typing import NDArray

from numba_darknet.errors import DarknetError
from numba_darknet.formats.pictures import Picture, read_picture
from numba_darknet.system.background import work_ahead
from numba_darknet.system.forking import no_fork
from numba_darknet.targets.cpu.machine import usable_cores

Pixels = NDArray[np.uint8]
_LEAST_AHEAD, _MOST_AHEAD = 2, 16


def is_many(image: object) -> TypeGuard[Iterable[Picture]]:
    if isinstance(image, np.ndarray):
        return image.ndim == 4
    return isinstance(image, Iterable) and not isinstance(image, str | bytes | os.PathLike)


def read_batches(
    image: Picture | Iterable[Picture], channels: int, size: int
) -> Generator[list[Pixels], None, None]:
    """`size` pictures at a time, and then the rest. Threads decode the files that come next."""
    if not is_many(image):
        with no_fork:
            pixels = read_picture(cast(Picture, image), channels, padded=True)
        yield [pixels]
        return

    def read(numbered: tuple[int, Picture]) -> Pixels:
        with no_fork, _blaming(numbered[0]):
            return read_picture(numbered[1], channels, padded=True)

    depth = min(max(size, usable_cores() // 2, _LEAST_AHEAD), _MOST_AHEAD)
    with closing(work_ahead(read, _settled(image, channels), depth)) as reads:
        while batch := [picture.result() for picture in islice(reads, size)]:
            yield batch


def _settled(pictures: Iterable[Any], channels: int) -> Iterator[tuple[int, Picture]]:
    """Numbered paths, and pixels that stay as they are while the iterable moves on.

    A camera may fill one array again and again, and an animation's frames are one PIL image.
    """
    may_change = not isinstance(pictures, Sequence | np.ndarray)
    for index, picture in enumerate(pictures):
        if not isinstance(picture, str | os.PathLike):
            with no_fork, _blaming(index):
                pixels = read_picture(picture, channels)
            picture = pixels.copy() if may_change and isinstance(picture, np.ndarray) else pixels
        yield index, picture


@contextmanager
def _blaming(index: int) -> Iterator[None]:
    try:
        yield
    except DarknetError as error:
        raise DarknetError(f"image[{index}]: {str(error).removeprefix('image: ')}") from None

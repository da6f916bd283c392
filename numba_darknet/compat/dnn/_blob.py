"""Pictures become a network's input, with the values that OpenCV would give."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from numba_darknet.compat._bilinear import sample_planes
from numba_darknet.compat.dnn._resizing import resize_bytes
from numba_darknet.errors import Place
from numba_darknet.inference.arguments import real_array, whole_number

Scalar = float | Sequence[float] | NDArray[Any] | None
Size = Sequence[int] | None

CV_8U, CV_32F = 0, 5
_LONGEST_SIDE = 2**15


def blobFromImage(
    image: NDArray[Any],
    scalefactor: float = 1.0,
    size: Size = None,
    mean: Scalar = None,
    swapRB: bool = False,
    crop: bool = False,
    ddepth: int = CV_32F,
) -> NDArray[Any]:
    """`(image - mean) * scalefactor` as (1, C, H, W), stretched or cropped to `(width, height)`."""
    return blobFromImages([image], scalefactor, size, mean, swapRB, crop, ddepth)


def blobFromImages(
    images: Iterable[NDArray[Any]],
    scalefactor: float = 1.0,
    size: Size = None,
    mean: Scalar = None,
    swapRB: bool = False,
    crop: bool = False,
    ddepth: int = CV_32F,
) -> NDArray[Any]:
    """As `blobFromImage`, for a batch. Without a `size`, all get that of the first."""
    pictures = [_checked(image) for image in images]
    if len({picture.shape[2] for picture in pictures}) != 1:
        raise Place("images").error(
            "there are none, or they differ in channels.", "Give one or more pictures of one kind."
        )
    height, width, channels = pictures[0].shape
    width, height = checked_size(size) or (width, height)
    means = per_channel("mean", mean, channels)
    plain_bytes = scalefactor == 1 and not means.any() and pictures[0].dtype == np.uint8
    if ddepth != CV_32F and not (ddepth == CV_8U and plain_bytes):
        raise Place("ddepth").error(
            f"{ddepth!r} will not do.", "Use CV_32F, or CV_8U for bytes without scale and mean."
        )
    order = list(range(channels))
    if swapRB and channels >= 3:
        order[:3] = 2, 1, 0

    blob = np.empty((len(pictures), channels, height, width), np.float32)
    for picture, planes in zip(pictures, blob, strict=True):
        columns, rows = _positions(picture, width, height, crop)
        if picture.dtype == np.uint8:
            resize_bytes(picture, planes, columns, rows, order, means, scalefactor)
        else:
            values = np.moveaxis(picture, 2, 0)[order].astype(np.float32, copy=False)
            planes[...] = (
                sample_planes(values, columns, rows) - means[:, None, None]
            ) * scalefactor
    return blob.astype(np.uint8) if ddepth == CV_8U else blob


def per_channel(name: str, scalar: Scalar, channels: int) -> NDArray[np.float32]:
    """As in OpenCV, missing numbers are zeros: so a single one is for the first channel only."""
    values = np.zeros(channels, np.float32)
    given = real_array(name, () if scalar is None else scalar).ravel()[:channels]
    values[: len(given)] = given
    return values


def checked_size(size: Size) -> tuple[int, int] | None:
    """A width and a height, or None for the (0, 0) that stands for no size."""
    if size is not None and np.shape(size) != (2,):
        raise Place("size").error(f"{size!r} will not do.", "Give (width, height).")
    if size is None or not any(size):
        return None
    width, height = (whole_number("size", side, 1, _LONGEST_SIDE) for side in size)
    return width, height


def _checked(image: object) -> NDArray[Any]:
    if image is None:
        raise Place("image").error(
            "it is None, which is what imread and a capture give when they fail.",
            "Check the picture's path, or whether the video has ended.",
        )
    picture = np.asarray(image)
    picture = picture[..., None] if picture.ndim == 2 else picture
    if picture.ndim != 3 or not picture.size or picture.dtype.kind not in "uif":
        raise Place("image").error(
            f"an array of {picture.dtype} with the shape {np.shape(picture)} is not a picture.",
            "Give numbers in the shape (height, width, channels).",
        )
    return picture


def _positions(
    picture: NDArray[Any], width: int, height: int, crop: bool
) -> list[NDArray[np.float64]]:
    """Where each column, and each row, samples the picture: pixels' centres are aligned."""
    sides = (width, picture.shape[1]), (height, picture.shape[0])
    zoom = max(float(np.float32(count) / np.float32(source)) for count, source in sides)
    positions = []
    for count, source in sides:
        scale = zoom if crop else count / source
        first = (round(source * scale) - count) // 2
        positions.append((np.arange(first, first + count) + 0.5) * (1 / scale) - 0.5)
    return positions

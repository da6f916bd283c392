"""Bilinear resampling, and Darknet's ways to fit a picture to a network's input."""

import numpy as np
from numpy.typing import NDArray

from numba_darknet.kernels.language import (
    Bytes,
    Floats,
    Lanes,
    Vec,
    Width,
    Words,
    device,
    lanes,
    minimum,
    unroll,
)
from numba_darknet.kernels.records import Fixed, Record
from numba_darknet.targets.cpu import host

_CANVAS = 0.5  # around a letterboxed picture


def fit(picture: NDArray[np.uint8], out: NDArray[np.float32], letterbox: bool) -> None:
    """Fill `out` (C, H, W) from `picture` (h, w, C): corners aligned, no anti-aliasing."""
    height, width, _ = picture.shape
    if letterbox:
        _, full_height, full_width = out.shape
        inner_width, inner_height = _inner_size((width, height), (full_width, full_height))
        left, top = (full_width - inner_width) // 2, (full_height - inner_height) // 2
        right, bottom = left + inner_width, top + inner_height
        out[:, :top] = out[:, bottom:] = out[:, :, :left] = out[:, :, right:] = _CANVAS
        out = out[:, top:bottom, left:right]
    resample(
        picture,
        out,
        _corner_to_corner(width, out.shape[2]),
        _corner_to_corner(height, out.shape[1]),
    )


def fit_centre(picture: NDArray[np.uint8], out: NDArray[np.float32]) -> None:
    """For classifiers: scale the shorter side to the width of `out`, and cut out the middle."""
    height, width, _ = picture.shape

    def positions(source: int, count: int) -> NDArray[np.float64]:
        scaled = source * out.shape[2] // min(height, width)
        first = int((scaled - count) / 2)
        return (first + np.arange(count, dtype=np.float64)) * ((source - 1) / max(scaled - 1, 1))

    resample(picture, out, positions(width, out.shape[2]), positions(height, out.shape[1]))


def undo_letterbox(
    boxes: NDArray[np.float32], picture_size: tuple[int, int], network_size: tuple[int, int]
) -> NDArray[np.float32]:
    """Rows of x, y, w, h, from fractions of the letterboxed input to fractions of the picture."""
    # As in Darknet the margin is not rounded here, so an odd one shifts boxes by half a pixel.
    zoom = np.divide(network_size, _inner_size(picture_size, network_size))
    centres = (boxes[:, :2] - 0.5) * zoom + 0.5
    return np.hstack([centres, boxes[:, 2:] * zoom]).astype(np.float32)


def _inner_size(picture_size: tuple[int, int], network_size: tuple[int, int]) -> tuple[int, int]:
    (width, height), (full_width, full_height) = picture_size, network_size
    if full_width * height < full_height * width:
        return full_width, max(height * full_width // width, 1)
    return max(width * full_height // height, 1), full_height


def _corner_to_corner(source: int, count: int) -> NDArray[np.float64]:
    return np.arange(count, dtype=np.float64) * ((source - 1) / max(count - 1, 1))


def resample(
    picture: NDArray[np.uint8],
    out: NDArray[np.float32],
    columns: NDArray[np.float64],
    rows: NDArray[np.float64],
) -> None:
    """out[c, y, x] = picture[rows[y], columns[x], c] / 255; the edge pixels go on for ever.

    `out` may be a window of a larger array.
    """
    picture = np.ascontiguousarray(picture, np.uint8)
    height, width, channels = picture.shape
    if out.shape != (channels, len(rows), len(columns)) or out.dtype != np.float32:
        raise ValueError(f"cannot resample {picture.shape} into {out.dtype} {out.shape}")
    if out.shape[2] > 1 and out.strides[2] != out.itemsize:
        raise ValueError("the rows of the output must be contiguous")
    left, across = _whole_and_fraction(columns, width)
    above, down = _whole_and_fraction(rows, height)
    first, last = int(left.min()), int(left.max()) + 1
    # The pixel past the picture's last column stays zero; its weight is zero too.
    blended = np.zeros((last - first + 1) * channels, np.float32)
    vector = host.vector_width()
    arguments = _Resampling(
        picture=Bytes(picture) + first * channels,
        picture_stride=width * channels,
        last_row=height - 1,
        used=(min(last + 1, width) - first) * channels,
        blended=Floats(blended),
        rows=_Taps(Words(above), Floats(down), len(rows)),
        columns=_Taps(Words((left - first) * channels), Floats(across), len(columns)),
        out=Floats(out),
        plane_stride=out.strides[0] // out.itemsize,
        row_stride=out.strides[1] // out.itemsize,
        channels=channels,
        vector=vector,
        vector_lanes=vector.lanes,
    )
    host.run(_resample, arguments)


def _whole_and_fraction(
    positions: NDArray[np.float64], size: int
) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    inside = np.minimum(np.maximum(positions, 0), size - 1)
    whole = inside.astype(np.int64)
    return whole, (inside - whole).astype(np.float32)


class _Taps(Record):
    """For each output, the first of the two values that it mixes, and the second's weight."""

    first: Words
    weight: Floats
    count: int


class _Resampling(Record):
    picture: Bytes
    picture_stride: int
    last_row: int
    used: int  # values of each source row
    blended: Floats  # one row, mixed from the two that an output row lies between
    rows: _Taps
    columns: _Taps
    out: Floats
    plane_stride: int
    row_stride: int
    channels: Fixed
    vector: Width
    vector_lanes: Fixed


@device
def _resample(a: _Resampling) -> None:
    whole = a.used - a.used % a.vector_lanes
    for y in range(a.rows.count):
        row, weight = a.rows.first[y], a.rows.weight[y]
        upper = a.picture + row * a.picture_stride
        lower = a.picture + minimum(row + 1, a.last_row) * a.picture_stride
        for i in range(0, whole, a.vector_lanes):
            _blend_rows(a.blended, upper, lower, weight, lanes(a.vector, i))
        for i in range(whole, a.used):
            _blend_rows(a.blended, upper, lower, weight, lanes(1, i))
        out = a.out + y * a.row_stride
        for x in range(a.columns.count):
            left, across = a.blended + a.columns.first[x], a.columns.weight[x]
            for c in unroll(a.channels):
                value = left[c]
                out[c * a.plane_stride + x] = value + across * (left[c + a.channels] - value)


@device
def _blend_rows(blended: Floats, upper: Bytes, lower: Bytes, weight: Vec, i: Lanes) -> None:
    blended[i] = upper[i] * ((1 - weight) * (1 / 255)) + lower[i] * (weight * (1 / 255))

"""Bilinear resizing of bytes in OpenCV's fixed-point arithmetic, straight into a blob.

Resizing in floats would be off by up to one level, and so move every confidence a little. All
numbers here are whole and below 2^24, so float32 holds them exactly.
"""

from collections.abc import Sequence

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
    gather,
    lanes,
)
from numba_darknet.kernels.maths import ROUNDER
from numba_darknet.kernels.records import Fixed, Record
from numba_darknet.targets.cpu import host

ONE = 2048  # the weights' unit
PIXEL = 4  # channels that are read at once, whether or not the picture has so many


def resize_bytes(
    picture: NDArray[np.uint8],
    out: NDArray[np.float32],
    columns: NDArray[np.float64],
    rows: NDArray[np.float64],
    order: Sequence[int],
    means: NDArray[np.float32],
    scale: float,
) -> None:
    """out[c, y, x] = (picture[rows[y], columns[x], order[c]] - means[c]) * scale."""
    picture = np.ascontiguousarray(picture)
    height, width, channels = picture.shape
    vector, tail_row = host.vector_width(), max(height - PIXEL, 0)
    upper, lower = np.zeros((2, len(columns) * channels + PIXEL + vector.lanes), np.float32)
    arguments = _Resizing(
        picture=Bytes(picture),
        tail=Bytes(np.append(picture[tail_row:], np.zeros(PIXEL, np.uint8))),
        tail_row=tail_row,
        row_bytes=width * channels,
        # OpenCV keeps the fraction of a row that lies outside, but not of a column.
        columns=_taps(np.clip(columns, 0, width - 1), width, channels),
        rows=_taps(rows, height, 1),
        upper=Floats(upper),
        lower=Floats(lower),
        order=Words(np.array(order, np.int64)),
        means=Floats(means),
        scale=scale,
        out=Floats(out),
        channels=channels,
        vector=vector,
        vector_lanes=vector.lanes,
    )
    host.run(_resize, arguments)


class _Taps(Record):
    """For each output, the places and weights of the two values that it mixes."""

    near: Words
    far: Words
    near_weight: Floats
    far_weight: Floats
    count: int


class _Resizing(Record):
    picture: Bytes
    tail: Bytes  # a copy of the last rows, which has room for reading past its end
    tail_row: int
    row_bytes: int
    columns: _Taps
    rows: _Taps
    upper: Floats  # the two rows that an output row lies between, at the output's width
    lower: Floats
    order: Words
    means: Floats
    scale: float
    out: Floats
    channels: Fixed
    vector: Width
    vector_lanes: Fixed


def _taps(positions: NDArray[np.float64], size: int, step: int) -> _Taps:
    rounded = positions.astype(np.float32)
    whole = np.floor(rounded)
    fraction, first = rounded - whole, whole.astype(np.int64)
    near, far = (np.minimum(np.maximum(at, 0), size - 1) * step for at in (first, first + 1))
    weights = np.rint((1 - fraction) * ONE), np.rint(fraction * ONE)
    return _Taps(Words(near), Words(far), Floats(weights[0]), Floats(weights[1]), len(positions))


@device
def _resize(a: _Resizing) -> None:
    width = a.columns.count
    whole = width - width % a.vector_lanes
    for y in range(a.rows.count):
        _mix_across(a, _row(a, a.rows.near[y]), _row(a, a.rows.far[y]))
        _mix_down(a, a.rows.near_weight[y], a.rows.far_weight[y])
        for c in range(a.channels):
            out, levels = a.out + (c * a.rows.count + y) * width, a.upper + a.order[c]
            for x in range(0, whole, a.vector_lanes):
                _write(a, out, levels, a.means[c], lanes(a.vector, x), a.vector_lanes)
            for x in range(whole, width):
                _write(a, out, levels, a.means[c], lanes(1, x), 1)


@device
def _row(a: _Resizing, row: int) -> Bytes:
    if row < a.tail_row:
        return a.picture + row * a.row_bytes
    return a.tail + (row - a.tail_row) * a.row_bytes


@device
def _mix_across(a: _Resizing, upper: Bytes, lower: Bytes) -> None:
    """Each pixel overwrites the surplus lanes of the one before."""
    for x in range(a.columns.count):
        near_weight, far_weight = a.columns.near_weight[x], a.columns.far_weight[x]
        for c in range(0, a.channels, PIXEL):
            near, far = lanes(PIXEL, a.columns.near[x] + c), lanes(PIXEL, a.columns.far[x] + c)
            pixel = lanes(PIXEL, x * a.channels + c)
            a.upper[pixel] = upper[near] * near_weight + upper[far] * far_weight
            a.lower[pixel] = lower[near] * near_weight + lower[far] * far_weight


@device
def _mix_down(a: _Resizing, upper_weight: Vec, lower_weight: Vec) -> None:
    """Leaves the levels in `upper`."""
    for first in range(0, a.columns.count * a.channels, a.vector_lanes):
        i = lanes(a.vector, first)
        quarters = _weighted(a.upper[i], upper_weight) + _weighted(a.lower[i], lower_weight)
        a.upper[i] = _floor_times(quarters + 2, 1 / 4)


@device
def _write(a: _Resizing, out: Floats, levels: Floats, mean: Vec, x: Lanes, count: int) -> None:
    out[x] = (gather(levels + x.first * a.channels, a.channels, x, count) - mean) * a.scale


@device
def _weighted(sums: Vec, weight: Vec) -> Vec:
    """(sums >> 4) * weight >> 16. That product has too many bits, so the weight is split in two."""
    value, high = _floor_times(sums, 1 / 16), _floor_times(weight, 1 / 64)
    low_part = _floor_times(value * (weight - 64 * high), 1 / 64)
    return _floor_times(value * high + low_part, 1 / 1024)


@device
def _floor_times(whole: Vec, power_of_two: float) -> Vec:
    """The product, rounded down. Moved by nearly a half, it only needs rounding to the nearest."""
    return (whole * power_of_two + (power_of_two / 2 - 0.5) + ROUNDER) - ROUNDER

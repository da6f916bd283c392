"""Bilinear sampling along a slanted grid, for rotated crops."""

import numpy as np
from numpy.typing import NDArray

from numba_darknet.kernels.language import (
    Bytes,
    Floats,
    Vec,
    device,
    integer,
    minimum,
    real,
    unroll,
)
from numba_darknet.kernels.maths import clamp
from numba_darknet.kernels.records import Fixed, Record
from numba_darknet.targets.cpu import host


def warp(picture: NDArray[np.uint8], out: NDArray[np.float32], matrix: NDArray[np.float64]) -> None:
    """out[:, y, x] is `picture` / 255 at the column and row `matrix` @ (x, y, 1).

    The picture's edge pixels go on for ever; it has at least two each way.
    """
    height, width, channels = picture.shape
    fitting = len(out) == channels and out.dtype == np.float32 and picture.dtype == np.uint8
    if not (fitting and out.flags.c_contiguous and picture.flags.c_contiguous):
        raise ValueError(f"cannot warp {picture.shape} into {out.dtype} {out.shape}")
    if min(height, width) < 2 or not np.isfinite(matrix).all():
        raise ValueError(f"cannot warp {picture.shape} by {matrix.tolist()}")
    (a, b, left), (c, d, top) = matrix.tolist()
    across, down = _Axis(a, b, left, width), _Axis(c, d, top, height)
    _, rows, columns = out.shape
    host.run(_warp, _Warping(Bytes(picture), across, down, Floats(out), rows, columns, channels))


class _Axis(Record):
    """How the position on one axis of the picture follows from the output's x and y."""

    per_x: float
    per_y: float
    start: float
    size: int


class _Warping(Record):
    picture: Bytes
    across: _Axis
    down: _Axis
    out: Floats
    rows: int
    columns: int
    channels: Fixed


@device
def _locate(axis: _Axis, x: int, y: int) -> tuple[int, Vec]:
    """The first of the two pixels to mix, and the second's weight."""
    at = clamp(real(x) * axis.per_x + real(y) * axis.per_y + axis.start, 0.0, real(axis.size - 1))
    first = minimum(integer(at), axis.size - 2)
    return first, at - real(first)


@device
def _warp(a: _Warping) -> None:
    stride = a.across.size * a.channels
    for y in range(a.rows):
        for x in range(a.columns):
            column, rightwards = _locate(a.across, x, y)
            row, downwards = _locate(a.down, x, y)
            upper = a.picture + (row * stride + column * a.channels)
            lower = upper + stride
            for c in unroll(a.channels):
                top = upper[c] + rightwards * (upper[c + a.channels] - upper[c])
                bottom = lower[c] + rightwards * (lower[c + a.channels] - lower[c])
                value = top + downwards * (bottom - top)
                a.out[(c * a.rows + y) * a.columns + x] = value * (1 / 255)

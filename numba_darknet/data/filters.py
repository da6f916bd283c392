"""Changes to the pixels of a contiguous (C, H, W) picture with values from 0 to 1, in place."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from numba_darknet.kernels.language import (
    Floats,
    Lanes,
    Vec,
    Width,
    device,
    lanes,
    maximum,
    minimum,
    where,
)
from numba_darknet.kernels.maths import clamp, floor
from numba_darknet.kernels.records import Fixed, Record
from numba_darknet.targets.cpu import host

Planes = NDArray[np.float32]
_TINY = 1e-12  # stands in for a divisor of zero, at black and grey pixels


def change_colour(picture: Planes, hue: float, saturation: float, exposure: float) -> None:
    """In HSV: add `hue` turns, and multiply S and V. Alpha stays; grey has only an exposure."""
    if len(picture) < 3:
        mix(picture[0], exposure, picture[0], 0)
    else:
        red, green, blue = map(_pointer, picture[:3])
        _for_each(_recolour, _Colours(red, green, blue, hue, saturation, exposure), picture[0].size)


def mix(picture: Planes, weight: float, other: Planes, other_weight: float) -> None:
    """The weighted sum of the two, clipped."""
    if picture.shape != other.shape:
        raise ValueError(f"cannot mix {picture.shape} with {other.shape}")
    _for_each(
        _mix, _Mixture(_pointer(picture), weight, _pointer(other), other_weight), picture.size
    )


def blur(picture: Planes, size: int) -> None:
    """A Gaussian over `size` x `size` pixels (odd), with the deviation that OpenCV gives it."""
    radius = size // 2
    deviation = 0.3 * (radius - 1) + 0.8
    bell = np.exp(-0.5 * (np.arange(-radius, radius + 1) / deviation) ** 2)
    taps = Floats((bell / bell.sum()).astype(np.float32))
    padded = np.pad(picture, [(0, 0), (radius, radius), (radius, radius)], mode="reflect")
    # Each pass leaves its result at the window's first pixel, which later ones no longer read.
    for step in (1, padded.shape[2]):
        count = padded.size - 2 * radius * step
        _for_each(_smooth, _Smoothing(_pointer(padded), step, taps, len(bell)), count)
    picture[:] = padded[:, : picture.shape[1], : picture.shape[2]]


def _pointer(array: Planes) -> Floats:
    if array.dtype != np.float32 or not array.flags.c_contiguous:
        raise ValueError("a filter needs contiguous float32 pixels")
    return Floats(array)


class _Sweep(Record):
    body: Callable[[Any, Lanes], None]
    arguments: Record
    count: int
    vector: Width
    vector_lanes: Fixed


def _for_each(body: Callable[[Any, Lanes], None], arguments: Record, count: int) -> None:
    vector = host.vector_width()
    host.run(_sweep, _Sweep(body, arguments, count, vector, vector.lanes))


@device
def _sweep(a: _Sweep) -> None:
    whole = a.count - a.count % a.vector_lanes
    for i in range(0, whole, a.vector_lanes):
        a.body(a.arguments, lanes(a.vector, i))
    for i in range(whole, a.count):
        a.body(a.arguments, lanes(1, i))


class _Colours(Record):
    red: Floats
    green: Floats
    blue: Floats
    hue: float
    saturation: float
    exposure: float


@device
def _recolour(a: _Colours, i: Lanes) -> None:
    red, green, blue = a.red[i], a.green[i], a.blue[i]
    value = maximum(red, maximum(green, blue))
    chroma = value - minimum(red, minimum(green, blue))
    # The hue in sixths of a turn: red is at 0, green at 2 and blue at 4.
    nearest = where(value == red, 0.0, where(value == green, 2.0, 4.0))
    lean = where(value == red, green - blue, where(value == green, blue - red, red - green))
    hue = nearest + lean / maximum(chroma, _TINY) + a.hue * 6
    value, chroma = value * a.exposure, chroma * a.exposure * a.saturation
    a.red[i] = _primary(hue + 5, value, chroma)
    a.green[i] = _primary(hue + 3, value, chroma)
    a.blue[i] = _primary(hue + 1, value, chroma)


@device
def _primary(angle: Vec, value: Vec, chroma: Vec) -> Vec:
    angle = angle - 6 * floor(angle * (1 / 6))
    return clamp(value - chroma * clamp(minimum(angle, 4 - angle), 0.0, 1.0), 0.0, 1.0)


class _Mixture(Record):
    picture: Floats
    weight: float
    other: Floats
    other_weight: float


@device
def _mix(a: _Mixture, i: Lanes) -> None:
    a.picture[i] = clamp(a.picture[i] * a.weight + a.other[i] * a.other_weight, 0.0, 1.0)


class _Smoothing(Record):
    values: Floats
    step: int
    taps: Floats
    count: int


@device
def _smooth(a: _Smoothing, i: Lanes) -> None:
    total = a.values[i] * a.taps[0]
    for tap in range(1, a.count):
        total = total + a.values[i + tap * a.step] * a.taps[tap]
    a.values[i] = total

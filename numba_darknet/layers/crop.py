"""[crop]: the central window; in training a random one, turned, mirrored and with other colours."""

from typing import Annotated

import numpy as np

from numba_darknet.graph.emitter import SEED, Emitter
from numba_darknet.graph.layer import Layer, Shape
from numba_darknet.graph.options import Positive, Range
from numba_darknet.kernels.language import (
    Floats,
    Lanes,
    Vec,
    Words,
    device,
    integer,
    lanes,
    maximum,
    real,
    uniform,
    where,
)
from numba_darknet.kernels.maths import floor
from numba_darknet.kernels.passes import Elementwise, kernel
from numba_darknet.kernels.records import Record
from numba_darknet.kernels.tensor import Pixel, Tensor, pixel_at
from numba_darknet.layers.common.random_numbers import salt
from numba_darknet.layers.registry import register_layer

# Kernels have no sine, so the angle is one of this many.
ANGLES = 1024
# A picture's random numbers. Each gain takes two: its size, and whether to invert it.
TOP, LEFT, FLIP, ANGLE, SATURATION, _, EXPOSURE, _, DRAWS = range(9)


@register_layer("crop")
class Crop(Layer):
    crop_height: Positive = 1
    crop_width: Positive = 1
    flip: bool = False
    angle: float = 0.0
    saturation: Annotated[float, Range(1e-6)] = 1.0
    exposure: Annotated[float, Range(1e-6)] = 1.0
    shift: float = 0.0
    noadjust: bool = False

    def shape(self, *inputs: Shape) -> Shape:
        x = inputs[0]
        if self.crop_height > x.h or self.crop_width > x.w:
            key = "crop_height" if self.crop_height > x.h else "crop_width"
            cause = f"cannot cut {self.crop_width} x {self.crop_height} out of {x}."
            raise self.error(key, cause, "Use a smaller crop, or a larger input.")
        return Shape(x.c, self.crop_height, self.crop_width)

    def emit_forward(self, e: Emitter) -> None:
        x, y = e.inputs[0], e.output
        levels = (1.0, 0.0) if self.noadjust else (2.0, -1.0)
        cutting = Cutting(x, y, (x.h - y.h) // 2, (x.w - y.w) // 2, *levels)
        if not e.training:
            e.run(Elementwise(crop_centre, cutting, y.extent, effort=2))
            return
        angles = np.radians(np.linspace(-self.angle, self.angle, ANGLES))
        turns = e.constant(np.stack([np.cos(angles), np.sin(angles)], axis=1))
        changes = self.flip, self.saturation, self.exposure, self.shift
        jittering = Jittering(cutting, e.counters, salt(self.index), turns, *changes)
        e.run(Elementwise(crop_at_random, jittering, y.extent, scalar=True, effort=150))

    def emit_backward(self, e: Emitter) -> None:
        """As in Darknet, nothing passes back."""


class Cutting(Record):
    x: Tensor
    y: Tensor
    top: int
    left: int
    scale: float
    offset: float


class Jittering(Record):
    cutting: Cutting
    counters: Words
    salt: int
    turns: Floats
    flip: int
    saturation: float
    exposure: float
    shift: float


@kernel
def crop_centre(a: Cutting, pixel: Pixel, c: Lanes) -> None:
    at = pixel_at(a.x, pixel.image, a.top + pixel.y, a.left + pixel.x)
    a.y[pixel.at, c] = a.x[at, c] * a.scale + a.offset


@kernel
def crop_at_random(a: Jittering, pixel: Pixel, c: Lanes) -> None:
    x, y, first = a.cutting.x, a.cutting.y, pixel.image * DRAWS
    row = real(pixel.y) + floor(_draw(a, first + TOP) * (x.h - y.h + 1))
    column = real(pixel.x) + floor(_draw(a, first + LEFT) * (x.w - y.w + 1))
    if a.flip and _draw(a, first + FLIP) > 0.5:
        column = real(x.w - 1) - column
    turn = a.turns + 2 * integer(_draw(a, first + ANGLE) * ANGLES)
    down, across = row - real(x.h) * 0.5, column - real(x.w) * 0.5
    row = turn[1] * across + turn[0] * down + real(x.h) * 0.5
    column = turn[0] * across - turn[1] * down + real(x.w) * 0.5

    saturation = _gain(a, first + SATURATION, real(a.saturation))
    exposure = _gain(a, first + EXPOSURE, real(a.exposure))
    # As in Darknet, all pictures of a mini-batch share each channel's shift.
    offset = (_draw(a, y.n * DRAWS + c.first) - 0.5) * a.shift + a.cutting.offset
    top, left, total = integer(floor(row)), integer(floor(column)), real(0.0)
    for i in range(top, top + 2):
        for j in range(left, left + 2):
            weight = _nearness(row, i) * _nearness(column, j)
            if weight > 0 and 0 <= i < x.h and 0 <= j < x.w:
                value = _saturated(x, pixel_at(x, pixel.image, i, j), c.first, saturation)
                total += weight * (value * exposure * a.cutting.scale + offset)
    y[pixel.at, c] = total


@device
def _draw(a: Jittering, number: int) -> Vec:
    return uniform(a.counters[SEED] + a.salt, lanes(1, number))


@device
def _gain(a: Jittering, number: int, most: Vec) -> Vec:
    gain = 1 + _draw(a, number) * (most - 1)
    return where(_draw(a, number + 1) > 0.5, 1 / gain, gain)


@device
def _nearness(position: Vec, whole: int) -> Vec:
    return 1 - maximum(position - real(whole), real(whole) - position)


@device
def _saturated(x: Tensor, pixel: int, channel: int, gain: Vec) -> Vec:
    """In HSV, saturation scales each channel's distance from the brightest."""
    if x.c != 3:
        return x[pixel, channel]
    brightest = maximum(maximum(x[pixel, 0], x[pixel, 1]), x[pixel, 2])
    return brightest - gain * (brightest - x[pixel, channel])

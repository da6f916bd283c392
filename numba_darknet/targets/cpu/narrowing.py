"""Rounds the pixels of a product's source to narrow numbers. Tensors themselves stay float32."""

import numpy as np
from numpy.typing import NDArray

from numba_darknet.kernels.language import (
    Buffer,
    Floats,
    Lanes,
    Vec,
    Width,
    device,
    lanes,
    maximum,
    minimum,
    splat,
    sqrt,
)
from numba_darknet.kernels.passes import Elementwise, Locality, Product, Source
from numba_darknet.kernels.records import Fixed, Record
from numba_darknet.kernels.tensor import Pixel, Tensor, padded
from numba_darknet.targets.cpu.dots import Dot
from numba_darknet.targets.cpu.machine import Machine
from numba_darknet.targets.cpu.words import store_narrow, sum_of_lanes

# The Euclidean length of a run of 16-bit integers. No product of two such runs overflows 32 bits.
LENGTH = 32700.0
# Far smaller values would vanish when squared, and then overflow their integers.
LEAST_SQUARES = 1e-32
LEVELS = 255
LEAST_RANGE = 1e-20


class Rounding(Record):
    """A narrow pixel takes `step` floats: `depth` lanes of numbers, then a dynamic dot's unit.

    With a calibrated dot, channel k's number is `value * factors[k] + zeros[k]`, which is `lowest`
    to `lowest + LEVELS`.
    """

    source: Floats
    source_step: int
    channels: int
    depth: int
    step: int
    factors: Floats
    zeros: Floats
    lowest: float
    dot: Dot
    width: Width
    lanes: Fixed

    @classmethod
    def of(cls, work: Product, kind: Dot, machine: Machine) -> "Rounding":
        source, width = work.source, machine.width
        depth, lowest = source.c // kind.count, 0 if kind.source == "uint8" else -128
        factors = zeros = Floats()
        if kind.calibrated:
            assert work.ranges is not None
            low, extent = _covered(work.ranges)
            per_unit = LEVELS / extent
            factors, zeros = (
                Floats(Buffer(source.c, persistent=True, initial=values.astype(np.float32)))
                for values in (per_unit, lowest - np.round(low * per_unit))
            )
        step = padded(depth + 1, 4) if kind.dynamic else depth
        sizes = source.pixel_step, source.c, depth, step
        return cls(source.data, *sizes, factors, zeros, lowest, kind, width, width.lanes)


def _covered(ranges: NDArray[np.float32]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Where each channel's levels start, and how far they reach. They always cover zero."""
    low, high = np.minimum(ranges[0], 0), np.maximum(ranges[1], 0)
    return low, np.maximum(high - low, np.float32(LEAST_RANGE))


def mean_levels(work: Product) -> Floats:
    """How many levels from zero each channel's mean lies; 0 where the ranges have no means."""
    assert work.ranges is not None
    mean = work.ranges[2] if len(work.ranges) > 2 else 0
    levels = LEVELS * mean / _covered(work.ranges)[1]
    return Floats(Buffer(work.source.c, persistent=True, initial=levels.astype(np.float32)))


class Narrowing(Record):
    rounding: Rounding
    out: Floats


def narrowed(rounding: Rounding, source: Source, local: bool) -> tuple[Tensor, Elementwise]:
    """A whole source as a tensor of lanes, and the work that fills it."""
    data = Floats(Buffer(source.pixels * rounding.step))
    tensor = Tensor(source.n, source.h, source.w, rounding.depth, data, rounding.step)
    locality, over = Locality(tensor) if local else None, tensor.with_channels(1)
    arguments, effort = Narrowing(rounding, data), 10 + 4 * source.c // rounding.lanes
    return tensor, Elementwise(narrow, arguments, over, True, effort, locality=locality)


@device
def narrow(a: Narrowing, pixel: Pixel, c: Lanes) -> None:
    narrow_pixels(a.rounding, pixel.at, 1, a.out + pixel.at * a.rounding.step)


@device
def narrow_pixels(a: Rounding, first: int, count: int, out: Floats) -> None:
    # All units come first, so that the long wait for one overlaps with the sums of the next.
    for index in range(count if a.dot.dynamic else 0):
        x = a.source + (first + index) * a.source_step
        squares = others = splat(0.0, lanes(a.width, 0))
        for channel in range(0, a.channels, a.lanes):
            value = x[lanes(a.width, channel, a.channels)]
            squares, others = others, squares + value * value
        out[index * a.step + a.depth] = unit_for(sum_of_lanes(squares + others))
    for index in range(count):
        x = a.source + (first + index) * a.source_step
        factor = 1 / out[a.depth] if a.dot.dynamic else 1.0
        for channel in range(0, a.channels, a.lanes):
            c = lanes(a.width, channel, a.channels)
            value = x[c] * factor
            if a.dot.scaled and not a.dot.dynamic:
                value = value * a.factors[c] + a.zeros[c]
                value = minimum(maximum(value, a.lowest), a.lowest + LEVELS)
            store_narrow(a.dot.source, out, c, value)
        out += a.step


@device
def unit_for(squares: Vec) -> Vec:
    """What the integer 1 stands for in a run with that sum of squares."""
    return sqrt(maximum(LEAST_SQUARES, squares)) * (1 / LENGTH)

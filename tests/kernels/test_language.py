from collections.abc import Callable

import numpy as np
import pytest

from numba_darknet.kernels import maths
from numba_darknet.kernels.language import (
    Bytes,
    Floats,
    Width,
    device,
    gather,
    lanes,
    lookup,
    registers,
    scatter,
    uniform,
    unroll,
)
from numba_darknet.kernels.records import Fixed, Record
from numba_darknet.targets.cpu import host


class Mapping(Record):
    function: Callable
    x: Floats
    y: Floats
    count: int
    width: Width
    step: Fixed


@device
def apply(a):
    for first in range(0, a.count, a.step):
        c = lanes(a.width, first, a.count)
        a.y[c] = a.function(a.x[c])


def mapped(function, x):
    x = np.asarray(x, np.float32)
    y = np.full(len(x) + 16, 7, np.float32)
    host.run(apply, Mapping(function, Floats(x), Floats(y), len(x), Width(16, masked=True), 16))
    assert (y[len(x) :] == 7).all(), "masked lanes were written"
    return y[: len(x)]


@pytest.mark.parametrize(
    ("function", "reference", "x"),
    [
        (maths.exp, np.exp, np.linspace(-87, 88, 10_001)),
        (maths.log, np.log, np.geomspace(1e-37, 1e37, 10_001)),
        (maths.log, np.log, np.linspace(0.5, 2, 1001)),
        (maths.atan, np.arctan, np.geomspace(1e-6, 1e6, 10_001)),
        (maths.tanh, np.tanh, np.linspace(-100, 100, 100_001)),
        (maths.logistic, lambda x: 1 / (1 + np.exp(-x)), np.linspace(-80, 100, 10_001)),
        (maths.floor, np.floor, np.linspace(-50, 50, 801)),
    ],
)
def test_elementary_functions_are_accurate_to_float32(function, reference, x):
    expected = reference(x.astype(np.float32).astype(np.float64))
    np.testing.assert_allclose(mapped(function, x), expected, rtol=1e-6)


def test_exp_saturates_and_keeps_nan():
    np.testing.assert_array_equal(
        mapped(maths.exp, [-1e9, -np.inf, 1e9, np.nan]), [0, 0, np.inf, np.nan]
    )


class Moves(Record):
    source: Floats
    pixels: Bytes
    out: Floats


@device
def move(a):
    c = lanes(4, 0)
    scatter(a.out, 2, gather(a.source, 3, c, 3), 3)
    a.out[c + 8] = lookup(a.pixels, a.source[c] * 2) + a.pixels[c]
    totals = registers(c)
    for i in unroll(3):
        totals[i] = a.source[c + 4 * i]
    a.out[c + 12] = totals[0] + totals[2]


def test_lanes_move_to_and_from_scattered_places():
    source, out = np.arange(12, dtype=np.float32), np.full(16, -1, np.float32)
    pixels = np.arange(200, 208, dtype=np.uint8)
    host.run(move, Moves(Floats(source), Bytes(pixels), Floats(out)))
    assert out.tolist() == [0, -1, 3, -1, 6, -1, -1, -1, 400, 403, 406, 409, 8, 10, 12, 14]


class Draws(Record):
    seed: int
    out: Floats
    count: int


@device
def draw(a):
    for first in range(0, a.count, 4):
        a.out[lanes(4, first)] = uniform(a.seed, lanes(4, first))


def test_random_numbers_are_uniform_and_unrelated_between_seeds_and_neighbours():
    a, b = np.empty((2, 200_000), np.float32)
    host.run(draw, Draws(1, Floats(a), a.size))
    host.run(draw, Draws(2, Floats(b), b.size))
    assert np.abs(np.histogram(a, 20, (0, 1))[0] / 10_000 - 1).max() < 0.05
    assert abs(np.corrcoef(a, b)[0, 1]) < 0.01
    assert abs(np.corrcoef(a[1:], a[:-1])[0, 1]) < 0.01

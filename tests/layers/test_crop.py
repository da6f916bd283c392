import colorsys

import numpy as np
import pytest
from support.small_nets import LINEAR_LOCAL, SmallNet

SEEDS = range(30)


def crops(tmp_path, x, keys, height, width):
    """The layer's output in training, for each seed: a [local]'s gradient is its input."""
    layers = f"[crop]\ncrop_height={height}\ncrop_width={width}\n{keys}\n"
    net = SmallNet(tmp_path, x.shape, layers + LINEAR_LOCAL.format(1) + "[cost]\n")
    net.arrays[1, "weights"][...] = 0
    for seed in SEEDS:
        change = net.step(x[None], np.ones((1, height * width)), seed=seed)[1, "weights"]
        yield change.reshape(height, width, -1).transpose(2, 0, 1)


def test_training_cuts_any_window_and_mirrors_some(tmp_path, rng):
    x = rng.random((3, 5, 6))
    windows = {
        (top, left, way): 2 * x[:, top : top + 4, left : left + 4][..., ::way] - 1
        for top in range(2)
        for left in range(3)
        for way in (1, -1)
    }
    found = [
        next(key for key, window in windows.items() if np.allclose(y, window, atol=1e-5))
        for y in crops(tmp_path, x, "flip=1", 4, 4)
    ]
    assert [set(values) for values in zip(*found, strict=True)] == [{0, 1}, {0, 1, 2}, {1, -1}]


def test_saturation_and_exposure_scale_a_picture_in_hsv(tmp_path, rng):
    def hsv(picture):
        return np.array([colorsys.rgb_to_hsv(*rgb) for rgb in picture.reshape(3, -1).T])

    x, gains = rng.uniform(0.3, 0.6, (3, 2, 3)), []
    for y in crops(tmp_path, x, "noadjust=1\nsaturation=1.5\nexposure=1.2", 2, 3):
        ratios = hsv(y) / hsv(x)
        assert ratios == pytest.approx(np.tile([1, *ratios[0, 1:]], (6, 1)), rel=1e-3)
        gains.append(ratios[0, 1:])
    spans = np.log(gains) / np.log([1.5, 1.2])
    assert np.abs(spans).max() <= 1.001
    assert (spans.min(axis=0) < -0.5).all()
    assert (spans.max(axis=0) > 0.5).all()


def test_angle_turns_the_picture_about_its_middle(tmp_path):
    x, angles = np.indices((12, 12)) - 6.0, []  # each pixel holds its own position
    for y in crops(tmp_path, x, "noadjust=1\nangle=20", 12, 12):
        turns = (y[1] + 1j * y[0])[3:6, 3:10] / (x[1] + 1j * x[0])[3:6, 3:10]
        assert turns == pytest.approx(turns[0, 0] / abs(turns[0, 0]), abs=1e-4)
        angles.append(np.angle(turns[0, 0], deg=True))
    assert -20.01 < min(angles) < -10
    assert 10 < max(angles) < 20.01


def test_shift_adds_one_number_to_each_channel(tmp_path, rng):
    x = rng.random((3, 2, 2))
    shifts = np.array([y - x for y in crops(tmp_path, x, "noadjust=1\nshift=0.2", 2, 2)])
    assert np.ptp(shifts, axis=(2, 3)).max() < 1e-5
    assert 0.08 < np.abs(shifts).max() <= 0.1001

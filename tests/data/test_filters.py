import colorsys

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose

from numba_darknet.data import filters


@pytest.mark.parametrize("change", [(0, 1, 1), (0.1, 1.5, 0.7), (-0.45, 0.6, 1.5), (1.3, 1, 1)])
def test_colour_changes_in_hsv_with_a_wrapping_hue(rng, change):
    picture = rng.random((3, 7, 11), np.float32)
    picture[:, 0, :4] = [[0, 0.5, 1, 1], [0, 0.5, 1, 0], [0, 0.5, 0, 1]]  # black, grey and ties
    expected = np.empty_like(picture)
    for y, x in np.ndindex(7, 11):
        h, s, v = colorsys.rgb_to_hsv(*picture[:, y, x].tolist())
        expected[:, y, x] = colorsys.hsv_to_rgb((h + change[0]) % 1, s * change[1], v * change[2])
    filters.change_colour(picture, *change)
    assert_allclose(picture, expected.clip(0, 1), atol=3e-6)


@pytest.mark.parametrize("channels", [1, 2])
def test_grey_gets_only_the_exposure_and_alpha_stays(rng, channels):
    picture = rng.random((channels, 5, 9), np.float32)
    expected = picture.copy()
    expected[0] = np.minimum(picture[0] * 1.4, 1)
    filters.change_colour(picture, 0.3, 2, 1.4)
    assert_allclose(picture, expected, atol=1e-6)


@pytest.mark.parametrize("size", [3, 17])
def test_blur_equals_opencv(rng, size):
    picture = rng.random((3, 23, 37), np.float32)
    deviation = {3: 0.8, 17: 2.9}[size]
    expected = [cv2.GaussianBlur(plane, (size, size), deviation) for plane in picture]
    filters.blur(picture, size)
    assert_allclose(picture, expected, atol=1e-6)

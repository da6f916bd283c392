import platform

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.compat_nets import noise

from numba_darknet import DarknetError
from numba_darknet.compat import dnn

# On ARM, OpenCV resizes with another library, which rounds in its own way.
LEVELS = 0 if platform.machine().lower() in ("x86_64", "amd64") else 1


@pytest.mark.parametrize("crop", [False, True])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_resized_bytes_are_exactly_opencvs(rng, channels, crop):
    for height, width, *size in [(40, 64, 32, 20), (1, 1, 5, 3), *rng.integers(1, 90, (60, 4))]:
        picture, size = noise(rng, height, width, channels), tuple(map(int, size))
        ours, theirs = (d.blobFromImage(picture, 1, size, crop=crop) for d in (dnn, cv2.dnn))
        assert_allclose(ours, theirs, rtol=0, atol=LEVELS, strict=True)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"scalefactor": 1 / 255, "size": (33, 21), "swapRB": True},
        {"scalefactor": 0.5, "size": [90, 64], "mean": (104, 117, 123), "swapRB": True},
        {"size": (32, 32), "mean": 127.5, "crop": True},
        {"size": (0, 0), "mean": [1, 2]},
    ],
)
def test_a_blob_has_opencvs_scale_mean_and_order(rng, options, dtype):
    pictures = [noise(rng).astype(dtype)[:, ::-1], noise(rng, 30, 31).astype(dtype)]
    ours, theirs = (d.blobFromImages(pictures, **options) for d in (dnn, cv2.dnn))
    assert_allclose(ours, theirs, atol=2e-3 + LEVELS, strict=True)
    assert_array_equal(dnn.blobFromImage(pictures[0], **options), ours[:1])


def test_a_grey_picture_can_stay_bytes(rng):
    grey = noise(rng)[..., 0]
    assert_array_equal(dnn.blobFromImage(grey, ddepth=cv2.CV_8U), grey[None, None], strict=True)


@pytest.mark.parametrize(
    ("image", "options", "message"),
    [
        (None, {}, "imread"),
        ("dog.jpg", {}, "not a picture"),
        (np.zeros((0, 4, 3), np.uint8), {}, "not a picture"),
        (np.zeros((4, 4, 3), np.uint8), {"size": (0, 4)}, "size"),
        (np.zeros((4, 4, 3), np.uint8), {"size": 416}, "width, height"),
        (np.zeros((4, 4, 3), np.uint8), {"ddepth": 0, "scalefactor": 2}, "ddepth"),
    ],
)
def test_what_cannot_be_a_blob_is_named(image, options, message):
    with pytest.raises(DarknetError, match=message):
        dnn.blobFromImage(image, **options)


@pytest.mark.parametrize("options", [{}, {"top_k": 20}, {"eta": 0.9}])
@pytest.mark.parametrize("nms", [0, 0.3, 0.4, 0.5, 0.8, 1])
def test_suppression_keeps_the_boxes_that_opencv_keeps(rng, nms, options):
    for count in 1, 7, 200:
        # Whole pixels and rounded scores make ties, and boxes without an area.
        boxes = np.hstack([rng.integers(0, 40, (count, 2)), rng.integers(0, 30, (count, 2))])
        boxes, scores = boxes.tolist(), rng.uniform(0.2, 1, count).round(2).tolist()
        ours, theirs = (d.NMSBoxes(boxes, scores, 0.3, nms, **options) for d in (dnn, cv2.dnn))
        assert_array_equal(ours, theirs, strict=True)
        classes = rng.integers(0, 3, count).tolist()
        ours, theirs = (
            d.NMSBoxesBatched(boxes, scores, classes, 0.3, nms, **options) for d in (dnn, cv2.dnn)
        )
        assert_array_equal(ours, theirs, strict=True)


def test_no_survivor_is_an_empty_tuple():
    assert dnn.NMSBoxes([], [], 0.5, 0.4) == ()
    assert dnn.NMSBoxes([[0, 0, 5, 5]], [0.5], 0.5, 0.4) == ()


def test_suppression_needs_a_box_for_each_score():
    with pytest.raises(DarknetError, match="2 scores"):
        dnn.NMSBoxes([[0, 0, 5, 5]], [0.5, 0.6], 0.1, 0.4)

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from numba_darknet.graph.head import Candidates
from numba_darknet.postprocess.neighbours import touching_pairs
from numba_darknet.postprocess.overlap import edges, iou
from numba_darknet.postprocess.seams import merge_views
from numba_darknet.postprocess.tiling import tiles_of

TILE = 100, 80


def windows_of(size):
    return [window for window, _ in tiles_of(np.zeros((*size[::-1], 1), np.uint8), TILE)]


def merged(objects, size=(900, 700), classes=None, coarse=True, agnostic=False):
    """With a detector that sees any piece of five pixels of its input, and is surest of pieces."""
    objects = np.array(objects, float).reshape(-1, 4)
    classes = np.array(classes or [0] * len(objects), int)
    windows = [(0, 0, *size), *windows_of(size)]
    windows = [one for one in windows if coarse or one[2] - one[0] <= TILE[0]]
    found = []
    for window in windows:
        start, end = np.tile(window[:2], 2), np.tile(window[2:], 2)
        pieces = (objects.clip(start, end) - start) / (end - start)
        sizes = pieces[:, 2:] - pieces[:, :2]
        seen = (sizes * TILE >= 5).all(axis=1)
        boxes = np.hstack([pieces[:, :2] + sizes / 2, sizes]).astype(np.float32)
        scores = np.where((objects.clip(start, end) == objects).all(axis=1), 0.7, 0.9)
        found.append(Candidates(boxes[seen], scores[seen].astype(np.float32), classes[seen]))
    return merge_views(windows, found, size, 0.45, agnostic).boxes * np.tile(size, 2)


def assert_once_and_whole(found, objects):
    objects = np.array(objects, float)
    truth = np.vstack([objects.T, (objects[:, 2:] - objects[:, :2]).prod(axis=1)])
    assert len(found) == len(objects)
    assert iou(truth[:, :, None], edges(found)[:, None]).max(axis=1).min() > 0.85


def test_an_object_of_any_size_and_place_is_found_once_and_whole(rng):
    for _ in range(150):
        size = np.exp(rng.uniform(np.log(8), np.log(600), 2))
        corner = rng.uniform(0, (900, 700) - size)
        objects = [[*corner, *(corner + size)]]
        assert_once_and_whole(merged(objects), objects)


def test_pieces_are_joined_where_no_view_holds_the_object():
    objects = [[30, 40, 520, 52], [600, 100, 850, 400]]
    assert_once_and_whole(merged(objects, coarse=False), objects)


def test_neighbours_stay_apart_and_so_does_a_child_before_an_adult():
    row = [[x, 100, x + 22, 160] for x in range(10, 800, 20)]
    objects = [*row, [300, 300, 380, 500], [320, 420, 360, 495]]
    assert_once_and_whole(merged(objects), objects)


def test_classes_are_merged_only_if_asked():
    twins = [[100, 100, 130, 130]] * 2
    assert len(merged(twins, classes=[0, 1])) == 2
    assert len(merged(twins, classes=[0, 1], agnostic=True)) == 1
    assert len(merged([])) == 0


@pytest.mark.parametrize("size", [(901, 703), (3000, 7), (1, 500), (121, 80)])
def test_tiles_hold_the_pixels_of_their_windows_and_cover_the_picture(size, rng):
    picture = rng.integers(0, 256, (*size[::-1], 3), np.uint8)
    is_covered = np.zeros(size[::-1], bool)
    for (left, top, right, bottom), pixels in tiles_of(picture, TILE):
        if pixels.shape[:2] == (bottom - top, right - left):
            assert_array_equal(pixels, picture[top:bottom, left:right])
            is_covered[top:bottom, left:right] = True
        assert_allclose(pixels.mean(), picture[top:bottom, left:right].mean(), atol=3)
    assert is_covered.all()


def test_the_tiles_grow_with_the_pixels_and_no_faster():
    for side in 200, 800, 3200:
        assert len(windows_of((side, side))) < 4 * 4 / 3 * side**2 / np.prod(TILE)


@pytest.mark.parametrize("largest", [0.02, 3])
def test_touching_pairs_are_those_of_trying_every_pair(largest, rng):
    a, b = (edges(rng.uniform(0, [1, 1, largest, largest], (n, 4))) for n in (900, 700))
    assert_array_equal(touching_pairs(a, b), iou(a[:, :, None], b[:, None]).nonzero())

import numpy as np
import pytest

from numba_darknet.scoring.nms import suppress

pytestmark = pytest.mark.filterwarnings("error")


def overlap(a, b, power):
    shared, span = 1, 0
    for axis in (0, 1):
        lows = [box[axis] - box[axis + 2] / 2 for box in (a, b)]
        highs = [box[axis] + box[axis + 2] / 2 for box in (a, b)]
        shared *= max(0, min(highs) - max(lows))
        span += (max(highs) - min(lows)) ** 2
    iou = shared / (a[2] * a[3] + b[2] * b[3] - shared)
    distance = (a[0] - b[0]) ** 2 + (a[1] - b[1]) ** 2
    return iou if power is None else iou - (distance / span) ** power


@pytest.mark.parametrize("power", [None, 0.6, 1.0])
@pytest.mark.parametrize(("count", "classes"), [(0, 1), (1, 1), (30, 3), (600, 1), (900, 40)])
def test_the_result_is_that_of_the_plain_greedy_loop(rng, power, count, classes):
    boxes = rng.uniform([0.3, 0.3, 0.05, 0.05], [0.7, 0.7, 0.4, 0.4], (count, 4))
    scores = rng.random(count).round(2)  # with ties
    class_ids = rng.integers(0, classes, count)
    rows, kept = boxes.tolist(), []
    for index in sorted(range(count), key=lambda index: -scores[index]):
        rivals = (other for other in kept if class_ids[other] == class_ids[index])
        if all(overlap(rows[other], rows[index], power) <= 0.3 for other in rivals):
            kept.append(index)
    assert suppress(boxes, scores, class_ids, 0.3, power).tolist() == kept


def test_zero_turns_suppression_off():
    boxes = np.full((2, 4), 0.5)
    assert suppress(boxes, np.array([0.1, 0.9]), np.zeros(2, int), 0, None).tolist() == [1, 0]


def test_empty_and_infinite_boxes_suppress_nothing():
    boxes = np.array([[0.5, 0.5, side, side] for side in (np.inf, np.inf, np.nan, 0, 0, 0.2)])
    assert len(suppress(boxes, np.linspace(1, 0.5, 6), np.zeros(6, int), 0.45, 0.6)) == 6


@pytest.mark.parametrize(("power", "kept"), [(None, [0]), (0.01, [0]), (0.6, [0]), (0.0, [0, 1])])
def test_boxes_with_one_centre_have_no_distance(power, kept):
    boxes = np.array([[0.5, 0.5, 0.5, 0.5], [0.5, 0.5, 0.5, 0.25]])
    assert suppress(boxes, np.array([0.9, 0.8]), np.zeros(2, int), 0.45, power).tolist() == kept


def test_no_overlap_exceeds_one(rng):
    boxes = np.repeat(rng.random((50, 4)), 2, axis=0)
    assert len(suppress(boxes, rng.random(100), np.zeros(100, int), 1.0, None)) == 100

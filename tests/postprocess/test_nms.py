import numpy as np
import pytest

import numba_darknet as nd
from numba_darknet.postprocess.nms import suppress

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


def scattered(rng, count):
    """Sizes over many magnitudes, and some boxes that are doubled, empty or not finite."""
    boxes = np.c_[rng.normal(0.5, 0.4, (count, 2)), np.exp(rng.normal(-3, 1.5, (count, 2)))]
    boxes[::7] = boxes[rng.integers(0, count, len(boxes[::7]))]
    boxes[rng.integers(0, count, 5), rng.integers(2, 4, 5)] = [0, -0.1, np.inf, np.nan, 1e-9]
    return boxes.astype(np.float32)


@pytest.mark.parametrize("seed", range(40))
def test_the_tree_gives_exactly_what_trying_every_pair_gives(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    count = int(rng.choice([5, 32, 33, 700, 3000]))
    boxes, scores = scattered(rng, count), rng.random(count).round(2)
    class_ids = rng.integers(0, rng.choice([1, 3]), count) * 1000 - 7
    nms, power = rng.choice([1e-30, 0.1, 0.45, 0.9]), rng.choice([None, 0.6])
    settings = {"eta": rng.choice([1, 0.99]), "by_cover": seed % 4 == 0}
    results = []
    for crowd in count, 1:
        monkeypatch.setattr("numba_darknet.postprocess.nms._CROWD", crowd)
        results.append(suppress(boxes, scores, class_ids, nms, power, **settings).tolist())
    assert results[0] == results[1]


@pytest.mark.parametrize("kind", ["default", "diounms"])
def test_a_crowd_of_detections_is_what_the_plain_greedy_loop_leaves(tmp_path, rng, kind):
    (cfg := tmp_path / "net.cfg").write_text(
        "[net]\nwidth=40\nheight=32\nchannels=3\n[conv]\nfilters=14\nactivation=linear\n"
        f"[yolo]\nclasses=2\nnum=2\nanchors=3,4,9,7\nnms_kind={kind}\nbeta_nms=0.6\n"
    )
    net, picture = nd.load(cfg, device="cpu"), rng.integers(0, 256, (32, 40, 3), np.uint8)
    candidates, kept = net.detect(picture, thresh=0, nms=0), []
    assert len(candidates) == 5120
    for one in candidates:
        rivals = (other.box for other in reversed(kept) if other.class_id == one.class_id)
        near = (box for box in rivals if 2 * abs(box[0] - one.box[0]) < box[2] + one.box[2])
        if all(overlap(box, one.box, None if kind == "default" else 0.6) <= 0.2 for box in near):
            kept.append(one)
    assert net.detect(picture, thresh=0, nms=0.2) == kept

    edges = np.array([one.box for one in candidates]) @ [
        [1, 0, 1, 0],
        [0, 1, 0, 1],
        [-0.5, 0, 0.5, 0],
        [0, -0.5, 0, 0.5],
    ]
    assert edges.min() < 0 < 1 < edges.max()
    np.testing.assert_allclose(
        [one.xyxy for one in candidates], edges.clip(0, 1) * [40, 32, 40, 32], atol=1e-9
    )

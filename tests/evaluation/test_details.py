import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from numba_darknet.evaluation.details import FullTally
from numba_darknet.formats.ignored import CROWD

NAMES = ["found", "also found", "never found", "never labelled"]
SIDE = 400


def scene(rng, crowded):
    """Overlapping truths, a crowd, and detections that are shifted, repeated and mislabelled."""

    def boxes(count, classes, largest):
        centres, sizes = rng.uniform(0.3, 0.7, (count, 2)), rng.uniform(0.02, largest, (count, 2))
        return np.column_stack([rng.integers(classes, size=count), centres, sizes])

    truths, crowds = boxes(rng.integers(12), 3, 0.3), boxes(rng.integers(2), 2, 0.9)
    guesses = np.vstack([truths, truths, boxes(500 if crowded else 8, 4, 0.3)])
    guesses[:, 1:] *= rng.normal(1, [0.01, 0.01, 0.1, 0.1], guesses[:, 1:].shape)
    guesses = guesses[guesses[:, 0] != 2]
    return np.insert(guesses, 1, rng.random(len(guesses)).round(2), axis=1), truths, crowds


def entry(image_id, class_id, x, y, w, h):
    bbox = [SIDE * value for value in (x - w / 2, y - h / 2, w, h)]
    return {
        "image_id": image_id,
        "category_id": int(class_id),
        "bbox": bbox,
        "area": bbox[2] * bbox[3],
    }


@pytest.mark.parametrize("seed", range(3))
def test_coco_s_ap_equals_that_of_pycocotools(seed):
    rng = np.random.default_rng(seed)
    tally, labels, results = FullTally(NAMES, 0.5, 0.25), [], []
    for image in range(30):
        detections, truths, crowds = scene(rng, crowded=image == 0)
        tally.add(detections, truths, (SIDE, SIDE), np.insert(crowds, 5, CROWD, axis=1))
        labels += [entry(image, *row) | {"iscrowd": 0} for row in truths]
        labels += [entry(image, *row) | {"iscrowd": 1} for row in crowds]
        results += [entry(image, c, *box) | {"score": score} for c, score, *box in detections]
    truth = COCO()
    truth.dataset = {
        "images": [{"id": image} for image in range(30)],
        "categories": [{"id": class_id} for class_id in range(4)],
        "annotations": [label | {"id": number} for number, label in enumerate(labels, 1)],
    }
    truth.createIndex()
    theirs = COCOeval(truth, truth.loadRes(results), "bbox")
    theirs.evaluate()
    theirs.accumulate()
    theirs.summarize()

    ours = tally.result(points=0)
    assert 0.05 < ours.map_50_95 == pytest.approx(theirs.stats[0], abs=1e-6)
    per_class = theirs.eval["precision"][..., 0, -1].mean(axis=(0, 1))
    assert [row.ap_50_95 for row in ours.classes[:3]] == pytest.approx(per_class[:3], abs=1e-6)
    assert ours.classes[3].ap_50_95 is None
    assert min(row["truths"] for row in ours.sizes) > 3
    assert [row["ap_50_95"] for row in ours.sizes] == pytest.approx(theirs.stats[3:6], abs=1e-6)
    at_half = np.ma.masked_less(theirs.eval["precision"][0, ..., 1:, -1], 0).mean(axis=(0, 1))
    assert [row["ap_50"] for row in ours.sizes] == pytest.approx(at_half.tolist(), abs=1e-6)


def test_the_best_thresholds_are_those_that_a_search_with_thresh_finds():
    rng, tally = np.random.default_rng(0), FullTally(NAMES, 0.5, 0.25)
    for _ in range(20):
        tally.add(*scene(rng, crowded=False)[:2], (SIDE, SIDE))
    result = tally.result(points=0)
    tried = {n / 100: tally.darknets.result(thresh=n / 100) for n in range(1, 100)}
    assert result.best_f1 == tried[result.best_thresh].f1 == max(one.f1 for one in tried.values())
    for row in result.classes[:2]:
        counts = {thresh: one.classes[row.class_id] for thresh, one in tried.items()}
        f1 = {thresh: 2 * c.tp / (c.tp + c.fp + c.truths) for thresh, c in counts.items()}
        assert row.best_f1 == f1[row.best_thresh] == max(f1.values())
    assert [(row.best_thresh, row.best_f1) for row in result.classes[2:]] == [(None, 0)] * 2


def test_confusion_and_curves_of_a_known_scene():
    a, b, c, elsewhere = ((x, 0.5, 0.1, 0.1) for x in (0.1, 0.3, 0.5, 0.9))
    truths = [(0, *a), (0, *b), (1, *c)]
    detections = [(1, 0.95, *a), (0, 0.9, *a), (1, 0.8, *b), (1, 0.2, *c), (0, 0.7, *elsewhere)]
    tally = FullTally(["x", "y"], 0.5, 0.25)
    tally.add(np.array(detections), np.array(truths), (SIDE, SIDE))
    result = tally.result(points=0)
    cells = [tuple(cell.values()) for cell in result.confusion]
    assert cells == [(0, 0, 1), (0, 1, 1), (1, None, 1), (None, 0, 1), (None, 1, 1)]
    assert result.classes[0].precision_curve == [1] * 51 + [0] * 50
    assert result.classes[1].precision_curve == [0.3333] * 101

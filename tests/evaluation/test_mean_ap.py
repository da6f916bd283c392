import json
from pathlib import Path

import numpy as np
import pytest

from numba_darknet.evaluation.mean_ap import Tally
from numba_darknet.formats.ignored import DIFFICULT

CASES = Path(__file__).parents[1] / "conformance/map"


@pytest.mark.parametrize("name", ["bccd", "edge"])
@pytest.mark.parametrize("setting", range(6))
def test_scores_are_darknets(name, setting):
    case = json.loads((CASES / f"{name}.json").read_text())
    expected = case["expected"][setting]
    tally = Tally(case["names"], expected["iou_thresh"])
    for image in case["images"]:
        tally.add(np.array(image["detections"]), np.array(image["truths"]))
    result = tally.result(expected["thresh"], expected["points"])
    assert [row.ap for row in result.classes] == pytest.approx(expected["ap"], abs=1e-6)
    assert [row.tp for row in result.classes] == expected["tp_per_class"]
    assert [row.fp for row in result.classes] == expected["fp_per_class"]
    for key in ("map", "tp", "fp", "fn", "precision", "recall", "f1", "average_iou"):
        assert getattr(result, key) == pytest.approx(expected[key], abs=1e-6), key


def test_a_detection_on_a_difficult_box_is_left_out():
    detections = np.array([[0, 0.9, 0.2, 0.2, 0.1, 0.1], [0, 0.8, 0.7, 0.7, 0.1, 0.1]])
    truths = np.array([[0, 0.7, 0.7, 0.1, 0.1]])
    difficult = np.array([[0, 0.2, 0.2, 0.1, 0.1, DIFFICULT]])
    scores = []
    for excused in (None, difficult):
        tally = Tally(["a"])
        tally.add(detections, truths, excused)
        scores.append((tally.result().map, tally.result().fp))
    assert scores == [(0.5, 1), (1.0, 0)]


def test_no_detections_score_zero():
    tally = Tally(["a"])
    tally.add(np.array([]), np.array([[0, 0.5, 0.5, 0.1, 0.1]]))
    result = tally.result()
    assert (result.map, result.precision, result.f1, result.fn) == (0, 0, 0, 1)

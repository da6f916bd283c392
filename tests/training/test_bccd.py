import cv2
import numpy as np
import pytest
from support.calibrated import use_instruction

import numba_darknet as nd
from numba_darknet.data.resize import fit
from numba_darknet.formats.pictures import read_picture
from numba_darknet.targets.cpu.dots import VPDPBUSD


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::numba_darknet.errors.DarknetWarning")
def test_fine_tuning_on_blood_cells_gives_weights_that_opencv_agrees_on(shared, tmp_path):
    folder = shared / "datasets" / "bccd"
    data, cfg = folder / "bccd.data", folder / "yolo-fastest-bccd.cfg"
    weights = nd.train(data, cfg, folder / "yolo-fastest-1.1.conv.109", out=tmp_path).weights
    assert (exact := nd.evaluate(data, cfg, weights).map) >= 0.68
    assert nd.evaluate(data, cfg, weights, precision="half").map >= exact - 0.003
    calibration = nd.calibrate(cfg, weights, folder / "train.txt", tmp_path / "int8").calibration
    in_int8 = {"precision": "int8", "calibration": calibration}
    assert nd.evaluate(data, cfg, weights, **in_int8).map >= exact - 0.01
    with pytest.MonkeyPatch.context() as patch:
        use_instruction(patch, VPDPBUSD)
        assert nd.evaluate(data, cfg, weights, **in_int8).map >= exact - 0.01

    ours, theirs = nd.load(cfg, weights), cv2.dnn.readNetFromDarknet(str(cfg), str(weights))
    x = np.empty((1, 3, 192, 256), np.float32)
    for line in (folder / "valid.txt").read_text().split()[:5]:
        picture = read_picture(folder / line)
        fit(picture, x[0], letterbox=False)
        theirs.setInput(x)
        rows = np.vstack(theirs.forward(theirs.getUnconnectedOutLayersNames()))
        expected = [(k, rows[i, 5 + k], *rows[i, :4]) for i, k in np.argwhere(rows[:, 5:])]
        found = [(d.class_id, d.confidence, *d.box) for d in ours.detect(picture, 0.2, nms=1)]
        assert_each_confident_box_is_among(np.array(found), np.array(expected))
        assert_each_confident_box_is_among(np.array(expected), np.array(found))


def assert_each_confident_box_is_among(boxes, others):
    """`others` go down to a lower confidence, so that one near the threshold has its partner."""
    confident = boxes[boxes[:, 1] > 0.3]
    assert len(confident) > 0
    assert abs(confident[:, None] - others).max(axis=2).min(axis=1).max() < 2e-3

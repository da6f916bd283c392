import cv2
import numpy as np
import pytest

import numba_darknet as nd
from numba_darknet.data.resize import fit
from numba_darknet.formats.pictures import read_picture


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::numba_darknet.errors.DarknetWarning")
def test_fine_tuning_on_blood_cells_gives_weights_that_opencv_agrees_on(shared, tmp_path):
    folder = shared / "datasets" / "bccd"
    data, cfg = folder / "bccd.data", folder / "yolo-fastest-bccd.cfg"
    weights = nd.train(data, cfg, folder / "yolo-fastest-1.1.conv.109", out=tmp_path).weights
    assert nd.evaluate(data, cfg, weights).map >= 0.68

    ours, theirs = nd.load(cfg, weights), cv2.dnn.readNetFromDarknet(str(cfg), str(weights))
    x = np.empty((1, 3, 192, 256), np.float32)
    for line in (folder / "valid.txt").read_text().split()[:5]:
        picture = read_picture(folder / line)
        fit(picture, x[0], letterbox=False)
        theirs.setInput(x)
        rows = np.vstack(theirs.forward(theirs.getUnconnectedOutLayersNames()))
        found = ours.detect(picture, thresh=0.3, nms=1)
        assert len(found) == (rows[:, 5:] > 0.3).sum() > 0
        for one in found:
            differences = abs(rows[:, [0, 1, 2, 3, 5 + one.class_id]] - [*one.box, one.confidence])
            assert differences.max(axis=1).min() < 2e-3

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.command import run_nd
from support.labelled import CFG, write, write_set

from numba_darknet.project.anchors import find_anchors


@pytest.fixture
def data():
    write_set("set", "darknet")
    write("train.txt", "\n".join(f"set/images/{index}.png" for index in range(10)))
    write("a.data", "classes=2\ntrain=train.txt")
    return "a.data"


def test_k_means_finds_each_group_however_rare(rng):
    centres = np.array([[8, 10], [60, 20], [50, 90]])
    groups = [
        c * rng.uniform(0.9, 1.1, (n, 2)) for c, n in zip(centres, (30, 900, 70), strict=True)
    ]
    found = find_anchors(np.vstack(groups), 3, seed=0)
    assert_allclose(found.sizes, [group.mean(axis=0) for group in groups])


def test_the_anchors_depend_on_the_seed_alone(rng):
    boxes = rng.uniform(1, 100, (300, 2))
    first, other, again = (find_anchors(boxes, 9, seed).sizes.tolist() for seed in (1, 2, 1))
    assert first == again != other


def test_the_mean_iou_is_that_of_centred_boxes():
    found = find_anchors(np.array([[2.0, 2], [4, 4]]), 1, seed=0)
    assert found.mean_iou == pytest.approx((4 / 9 + 9 / 16) / 2)


def test_the_command_gives_pixels_of_the_input(capsys, data):
    out = run_nd(capsys, "anchors", data, "--count", "2", "--size", "160x40", "--json", "-").out
    result = json.loads(out)
    assert_allclose(result["anchors"], [[20, 8], [60, 16]])
    assert result["boxes_per_class"] == [10, 10]


def test_the_command_passes_its_seed_on(capsys, rng, data):
    for index in range(10):
        sizes = rng.uniform(0.05, 0.9, (30, 2))
        write(f"set/labels/{index}.txt", "\n".join(f"0 .5 .5 {w} {h}" for w, h in sizes))
    first, other, again = (run_nd(capsys, "anchors", data, "--seed", n).out for n in (1, 2, 1))
    assert first == again != other


def test_a_cfg_gives_the_size_the_masks_and_the_letterbox(capsys, data):
    write("model.cfg", CFG.replace("policy=poly", "letter_box=1"))
    out = run_nd(capsys, "anchors", data, "model.cfg").out
    assert "For the [yolo] at line 21:\nmask=0,1\nanchors=4,3, " in out
    assert "12,6\nnum=4" in out

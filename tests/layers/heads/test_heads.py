"""Class maps, trees and the keys of heads that no conformance case covers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.small_nets import LINEAR_LOCAL, SmallNet, normal

import numba_darknet as nd

BLANK = np.zeros((1, 1, 2, 2))
BOX = [0.7, 0.3, 0.4, 0.5]
TREE = "animal -1\nplant -1\ncat 0\ndog 0\noak 1\nfern 1\n"


def deltas(tmp_path, head, inputs, truth, seen=10**6):
    """The head's delta for those inputs: the gradient of the biases that are those inputs."""
    net = SmallNet(tmp_path, (1, 2, 2), LINEAR_LOCAL.format(len(inputs)) + head)
    net.arrays[0, "biases"][...], net.model.seen = inputs, seen
    return net.step(BLANK, [truth])[0, "biases"]


@pytest.mark.parametrize(("kind", "entries"), [("yolo", 9), ("Gaussian_yolo", 13), ("region", 9)])
def test_a_label_trains_as_the_class_that_the_map_gives(kind, entries, tmp_path, rng):
    (tmp_path / "labels.map").write_text("3\n0\n")
    head, inputs = f"[{kind}]\nclasses=4\nanchors=1,1\n", normal(rng, entries, 2, 2)
    mapped = deltas(tmp_path, head + "map=labels.map\n", inputs, [[0, *BOX]])
    with pytest.raises(nd.DarknetError, match="class 2 is not one of 0 to 1"):
        deltas(tmp_path, head + "map=labels.map\n", inputs, [[2, *BOX]])
    assert_allclose(mapped, deltas(tmp_path, head, inputs, [[3, *BOX]]))
    assert not np.allclose(mapped, deltas(tmp_path, head, inputs, [[0, *BOX]]))


def test_a_class_without_a_box_teaches_only_the_likeliest_prediction(tmp_path):
    (tmp_path / "classes.tree").write_text(TREE)
    inputs, expected = np.zeros((2, 11, 2, 2))
    inputs[4, 1, 0] = 1
    expected[5:9, 1, 0] = 0.5, -0.5, -0.5, 0.5
    found = deltas(
        tmp_path, "[region]\nclasses=6\ntree=classes.tree\n", inputs, [[3, *[999999] * 4]]
    )
    assert_allclose(found, expected, atol=1e-6)


def test_a_mask_may_name_a_listed_anchor_past_num(tmp_path, rng):
    head, inputs = "[yolo]\nclasses=1\nanchors=9,9,1,1\nmask=1\n", normal(rng, 6, 2, 2)
    with pytest.warns(UserWarning, match="num=1; the mask's are used too"):
        found = deltas(tmp_path, head + "num=1\n", inputs, [[0, *BOX]])
    assert_allclose(found, deltas(tmp_path, head + "num=2\n", inputs, [[0, *BOX]]))


def chosen_boxes(tmp_path, keys, area, seen=0):
    """Which of the four boxes of a [detection]'s one cell learn from a truth of that area."""
    head = f"[detection]\ncoords=4\nside=1\nnum=4\nclasses=4\n{keys}\n"
    found = deltas(tmp_path, head, np.zeros((6, 2, 2)), [[0, 0.5, 0.5, area, 1]], seen)
    return np.flatnonzero(found.ravel()[8:].reshape(4, 4).any(axis=1)).tolist()


def test_forced_gives_small_objects_to_the_second_box(tmp_path):
    assert chosen_boxes(tmp_path, "forced=1", 0.05) == [1]
    assert chosen_boxes(tmp_path, "forced=1", 0.2) == [0]


def test_random_chooses_any_box_while_training_is_young(tmp_path):
    young = {box for seen in range(24) for box in chosen_boxes(tmp_path, "random=1", 0.2, seen)}
    old = {box for n in range(6) for box in chosen_boxes(tmp_path, "random=1", 0.2, 64000 + n)}
    assert (young, old) == ({0, 1, 2, 3}, {0})


def test_a_tree_is_looked_for_in_the_current_folder_and_then_beside_the_cfg(tmp_path, monkeypatch):
    net = SmallNet(tmp_path, (6, 1, 1), "[softmax]\ntree=classes.tree\n")
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    with pytest.raises(nd.DarknetError, match=r"net.cfg:\d+: classes.tree does not exist"):
        net.load()
    (tmp_path / "classes.tree").write_text(TREE)
    assert_allclose(net.load().forward(np.zeros((1, 6)))[0], 1 / 2)
    (tmp_path / "here/classes.tree").write_text("root -1\n" * 6)
    assert_allclose(net.load().forward(np.zeros((1, 6)))[0], 1 / 6)


@pytest.mark.parametrize(
    ("key", "text", "message"),
    [
        ("tree", "a -1\nb 1\n", "list:2: 'b 1' is not a name and the number of an earlier class"),
        ("tree", "a -1\nb\n", "list:2: 'b' is not a name"),
        ("tree", "a -1\n", "the tree has 1 classes, but the network has 2"),
        ("map", "0\n2\n", "list:2: '2' is not a class"),
        ("map", "cat\n", "list:1: 'cat' is not a class"),
        ("map", "\n", "the file is empty"),
    ],
)
def test_a_faulty_tree_or_map_is_refused(key, text, message, tmp_path):
    (tmp_path / "list").write_text(text)
    with pytest.raises(nd.DarknetError, match=message):
        SmallNet(tmp_path, (7, 1, 1), f"[region]\nclasses=2\n{key}=list\n").trainer()

import json
from dataclasses import fields

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import numba_darknet as nd
from numba_darknet.model.model import read_graph
from numba_darknet.model.stock import stock_cfg

DETECTORS = ["yolov4-tiny", "yolov3-tiny", "yolov2-tiny"]


@pytest.mark.parametrize("name", DETECTORS)
def test_a_detector_has_the_layers_and_bytes_of_the_official_one(shared, name):
    expected = json.loads((shared / "cfg/expected.json").read_text())[f"alexeyab/{name}.cfg"]
    nodes = read_graph(stock_cfg(name)).nodes
    layers = [{"type": node.layer.section.kind, "out": list(node.shape)} for node in nodes]
    assert layers == expected["layers"]
    floats = sum(param.size for node in nodes for param in node.params)
    assert 20 + 4 * floats == expected["weights_bytes"]


@pytest.mark.parametrize("name", DETECTORS)
def test_a_detectors_heads_have_the_official_settings(shared, name):
    ours, theirs = read_graph(stock_cfg(name)), read_graph(shared / f"cfg/alexeyab/{name}.cfg")
    for our, their in zip(ours.heads, theirs.heads, strict=True):
        # Ours train at one size.
        keys = {field.name for field in fields(our)} - {"section", "random"}
        assert {k: getattr(our, k) for k in keys} == {k: getattr(their, k) for k in keys}


@pytest.mark.parametrize("name", DETECTORS)
def test_a_detector_computes_what_the_official_one_does(shared, tmp_path, rng, name):
    official = nd.load(shared / f"cfg/alexeyab/{name}.cfg", size=(64, 64), device="cpu")
    official.save(tmp_path / "random.weights")
    ours = nd.load(stock_cfg(name), tmp_path / "random.weights", size=(64, 64), device="cpu")
    x = rng.random((1, 3, 64, 64), np.float32)
    for our, their in zip(ours.forward(x), official.forward(x), strict=True):
        assert their.std() > 0
        assert_array_equal(our, their)

import hashlib
import json
import os
from urllib.request import OpenerDirector, Request

import pytest
from support.offline import local_only

from numba_darknet.model import read_graph, stored_layers
from numba_darknet.zoo.catalogue import MODELS
from numba_darknet.zoo.classes import coco_names
from numba_darknet.zoo.fetching import addresses


@pytest.mark.parametrize("entry", MODELS.values(), ids=MODELS)
@pytest.mark.filterwarnings("ignore::numba_darknet.DarknetWarning")
def test_sizes_are_those_of_the_official_cfgs(entry, shared):
    if entry.kind == "backbone":
        layers = stored_layers(read_graph(shared / "cfg/alexeyab" / entry.cfg.name))
        size = 20 + sum(layer.nbytes for layer in layers if layer.index < entry.layers)
    else:
        expected = json.loads((shared / "cfg/expected.json").read_text())
        size = expected[f"alexeyab/{entry.cfg.name}"]["weights_bytes"]
    assert entry.weights.size == size


def test_checksums_have_the_length_of_their_algorithm():
    checksums = [entry.weights.checksum.split(":") for entry in MODELS.values()]
    known = [pair for pair in checksums if pair != [""]]
    assert len(known) == 6
    for algorithm, digits in known:
        assert len(bytes.fromhex(digits)) == hashlib.new(algorithm).digest_size


def test_cocos_names_are_darknets(shared):
    names = shared / "models/yolo-fastest-1.1/yolo-fastest-1.1.names"
    assert coco_names() == names.read_text().splitlines()


def test_without_a_mirror_the_official_sites_are_listed_in_turn(monkeypatch):
    monkeypatch.delenv("ND_MODEL_MIRROR")
    assert addresses(MODELS["yolov3"].weights) == [
        "https://pjreddie.com/media/files/yolov3.weights",
        "https://github.com/hank-ai/darknet/releases/download/v2.0/yolov3.weights",
    ]


def test_no_test_can_reach_an_official_site():
    assert not os.path.exists(os.environ["ND_MODEL_MIRROR"])  # noqa: PTH110
    assert all(addresses(entry.weights)[0].startswith("file:") for entry in MODELS.values())
    assert OpenerDirector.open.__module__ == local_only.__module__

    opened = []  # by a stand-in, which connects to nothing
    guarded = local_only(lambda _, request: opened.append(request))
    guarded(None, "http://127.0.0.1/a")
    with pytest.raises(pytest.fail.Exception):
        guarded(None, Request("https://models.invalid/a"))
    assert opened == ["http://127.0.0.1/a"]

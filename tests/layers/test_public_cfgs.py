"""The cfg files of three forks, against what each fork's own parser makes of them."""

import json
import warnings

import pytest

import numba_darknet as nd
from numba_darknet.formats.weights import HEADER_BYTES
from numba_darknet.model.model import read_graph


def facts_of(graph):
    convolutions = [node for node in graph.nodes if node.layer.section.kind == "convolutional"]
    return {
        "input": list(graph.input),
        "layers": [{"type": n.layer.section.kind, "out": list(n.shape)} for n in graph.nodes],
        "weights_bytes": HEADER_BYTES + 4 * sum(p.size for n in graph.nodes for p in n.params),
        "bflops": sum(node.flops for node in graph.nodes) / 1e9,
        "bflops_conv": sum(n.flops * (32 if n.layer.xnor else 1) for n in convolutions) / 1e9,
    }


@pytest.mark.parametrize("fork", ["alexeyab", "hank-ai", "pjreddie"])
def test_shapes_weights_and_operations_are_darknets(shared, fork):
    everything = json.loads((shared / "cfg/expected.json").read_text())
    names = [f"{fork}/{path.name}" for path in sorted((shared / "cfg" / fork).glob("*.cfg"))]
    assert names == sorted(name for name in everything if name.startswith(fork))
    for name in names:
        expected = everything[name].get("without_that_check", everything[name])
        with warnings.catch_warnings(action="ignore"):
            facts = facts_of(read_graph(shared / "cfg" / name, lenient="p7-mish_hp" in name))
        for key in "input", "layers", "weights_bytes":
            assert facts[key] == expected[key], f"{name}: {key}"
        # pjreddie's Darknet prints no total.
        for key in ["bflops_conv"] + ["bflops"] * (fork != "pjreddie"):
            assert facts[key] == pytest.approx(expected[key], 1e-4, 6e-4), f"{name}: {key}"


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_one_broken_list_of_anchors_is_refused(shared):
    with pytest.raises(nd.DarknetError, match=r"_hp.cfg:\d+: \[yolo\] names anchor"):
        read_graph(shared / "cfg/alexeyab/cspx-p7-mish_hp.cfg")

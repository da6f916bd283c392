import sys
from dataclasses import dataclass

import numpy as np
import pytest
from support.conformance import ROOT, cases, relative_error
from support.onnx_runs import onnx, run

import numba_darknet as nd
from numba_darknet.export.onnx_file import to_onnx
from numba_darknet.export.registry import Registry
from numba_darknet.formats.cfg import read_cfg
from numba_darknet.graph.graph import build_graph
from numba_darknet.graph.layer import Layer
from numba_darknet.kernels.activations import ACTIVATIONS
from numba_darknet.model.model import Model, read_graph

CASES = [case for case in cases() if not any(kind in case for kind in ("rnn", "gru", "lstm"))]
NET = "[net]\nwidth=11\nheight=8\nchannels=4\n"
CONV = "[convolutional]\nfilters=6\nsize=3\npad=1\nactivation=linear\n"


def model_of(cfg, weights=None):
    return Model(read_graph(cfg), weights, training=False)


def written(tmp_path, text):
    (tmp_path / "net.cfg").write_text(text)
    return tmp_path / "net.cfg"


@pytest.mark.parametrize("case", CASES)
@pytest.mark.filterwarnings("ignore::numba_darknet.DarknetWarning")
def test_onnx_runtime_gives_darknets_numbers(case):
    folder = ROOT / case
    model, arrays = (
        model_of(folder / "net.cfg", folder / "start.weights"),
        np.load(folder / "case.npz"),
    )
    layers = [int(key[7:]) for key in arrays if key.startswith("output_")]
    document = to_onnx(model, layers, batch=None)
    outputs = run(document, arrays["input"].reshape(-1, *model.graph.input))
    for layer, output in zip(layers, outputs, strict=True):
        assert relative_error(output, arrays[f"output_{layer}"]) <= 1e-4, f"layer {layer}"


@pytest.mark.parametrize(
    "layers",
    [
        CONV + "flipped=1\n",
        "[maxpool]\nsize=2\nstride=2\n",
        "[maxpool]\nsize=3\nstride_x=2\nstride_y=3\npadding=3\n",
        "[maxpool]\nsize=2\nstride=1\npadding=3\n",
        "[maxpool]\nsize=2\nstride=2\nantialiasing=2\n",
        "[local_avgpool]\nsize=4\nstride=3\n",
        "[crop]\ncrop_width=4\ncrop_height=5\n",
        "[reorg]\nextra=3\n",
        "[reorg]\nflatten=1\n",
        "[empty]\n",
        "[softmax]\nspatial=1\n",
        "[upsample]\nstride=3\nscale=0.5\n",
        "[upsample]\nstride=-3\nscale=0.5\n",
        CONV + CONV + "stride_x=3\nstride_y=2\n[shortcut]\nfrom=0\n",
        "[maxpool]\nsize=2\nstride=2\n[upsample]\nstride=3\n" + CONV + "[shortcut]\nfrom=0\n",
        CONV + "[softmax]\ngroups=4\ntemperature=3\n",
        CONV + "[yolo]\nclasses=1\nnew_coords=1\nscale_x_y=2\n",
        "[maxpool]\nmaxpool_depth=1\nout_channels=2\n",
        "[maxpool]\nmaxpool_depth=1\nout_channels=3\n",
        "[local]\nfilters=2\nsize=2\nstride=3\n",
        "[local]\nfilters=2\nsize=3\nstride=2\npad=1\n",
        "[contrastive]\n",
        CONV + CONV + "[shortcut]\nfrom=0\nalpha=0.5\nbeta=2\n",
        CONV + "[maxpool]\nsize=2\nstride=2\n[shortcut]\nfrom=0\nbeta=2\n",
        "[empty]\n" + CONV + "[shortcut]\nfrom=0\nweights_type=per_channel\n",
        *(
            f"{CONV * 3}[shortcut]\nfrom=0,1\nweights_type={kind}\nweights_normalization={norm}\n"
            for kind in ("per_feature", "per_channel")
            for norm in ("none", "relu", "softmax")
        ),
    ],
    ids=lambda layers: " ".join(layers.replace(CONV, "conv ").split()),
)
def test_rare_options_give_the_shapes_and_values_of_forward(layers, tmp_path, rng):
    cfg, weights = written(tmp_path, NET + layers), tmp_path / "net.weights"
    model = model_of(cfg)
    for array in model.arrays.values():  # biases and a shortcut's weights start out all alike
        array += rng.uniform(-0.1, 0.1, array.shape)
    for node in model.graph.nodes:
        if node.layer.section.kind == "shortcut" and node.params:
            model.arrays[node.index, "weights"][0] -= 1.2  # which relu clips
    model.save(weights)
    x = rng.standard_normal((2, 4, 8, 11), np.float32)
    (actual,) = run(to_onnx(model_of(cfg, weights), batch=2), x)
    (expected,) = nd.load(cfg, weights, device="cpu").forward(x)
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5, strict=True)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_activations_agree_far_into_their_tails(activation, tmp_path):
    doubling = f"[maxpool]\nsize=1\n[shortcut]\nfrom=0\nactivation={activation}\n"
    cfg = written(tmp_path, NET + doubling)
    x = np.sinh(np.linspace(-4.5, 4.5, 4 * 8 * 11, dtype=np.float32)).reshape(1, 4, 8, 11)
    (actual,) = run(to_onnx(model_of(cfg)), x)
    (expected,) = nd.load(cfg, device="cpu").forward(x)
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize(
    "name",
    ["yolo-fastest-1.1", "yolo-fastest-1.1-xl", "yoloface-500k-v2", "mobilenetv2-yolov3-nano-coco"],
)
def test_trained_models_give_the_heads_of_forward(name, shared, rng):
    files = [shared / "models" / name / f"{name}.{kind}" for kind in ("cfg", "weights")]
    model = model_of(*files)
    x = rng.random((1, *model.graph.input), np.float32)
    pairs = zip(run(to_onnx(model), x), nd.load(*files, device="cpu").forward(x), strict=True)
    for actual, expected in pairs:
        assert actual.shape == expected.shape
        assert relative_error(actual, expected) <= 1e-4


def test_the_batch_is_fixed_unless_it_is_none(tmp_path):
    model = model_of(written(tmp_path, NET + CONV))
    fixed, free = (onnx.load_from_string(to_onnx(model, batch=rows)).graph for rows in (3, None))
    assert fixed.input[0].type.tensor_type.shape.dim[0].dim_value == 3
    assert free.output[0].type.tensor_type.shape.dim[0].dim_param == "batch"


def test_layers_that_no_output_needs_are_left_out(tmp_path):
    model = model_of(written(tmp_path, NET + CONV + "[maxpool]\nsize=2\n[route]\nlayers=0\n"))
    graph = onnx.load_from_string(to_onnx(model)).graph
    assert [node.op_type for node in graph.node] == ["Conv", "Identity"]


def test_a_layer_without_a_rule_is_refused_by_name(tmp_path):
    @dataclass(frozen=True, kw_only=True)
    class Novel(Layer):
        pass

    graph = build_graph(read_cfg(written(tmp_path, NET + "[novel]\n")), {"novel": Novel})
    with pytest.raises(nd.DarknetError, match=r"net.cfg:5: \[novel\] cannot be written as ONNX"):
        to_onnx(Model(graph, None, training=False))


@pytest.mark.parametrize("kind", ["rnn", "gru", "lstm", "crnn"])
def test_recurrent_layers_are_refused_by_name(kind, tmp_path):
    keys = "pad=1\n" if kind == "crnn" else ""
    with pytest.raises(nd.DarknetError, match=rf"net.cfg:5: \[{kind}\] cannot be written as ONNX"):
        to_onnx(model_of(written(tmp_path, f"{NET}[{kind}]\n{keys}")))


def test_a_key_that_the_rule_does_not_know_is_refused(tmp_path):
    layer = read_graph(written(tmp_path, NET + "[upsample]\nstride=3\nscale=2\n")).nodes[0].layer
    registry = Registry()
    registry.add(type(layer), "stride")(print)
    with pytest.raises(nd.DarknetError, match=r"net.cfg:7: \[upsample\] sets scale, which cannot"):
        registry.rule_for(layer)


def test_without_onnx_the_error_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(nd.DarknetError, match=r"\.\[onnx\]"):
        to_onnx(model_of(written(tmp_path, NET + CONV)))

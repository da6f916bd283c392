"""What a calibration chooses, and what the network then computes."""

import json
from pathlib import Path

import numpy as np
import pytest
from support.calibrated import CLASSIFIER, HEAD, NET, WIDE, photos, use_instruction, write_network

import numba_darknet as nd
from numba_darknet.targets.cpu.dots import PMADDUBSW, VPDPBUSD

FILE = Path("net.calibration")


def error_of(files, x=None, **options):
    """Of int8 against float32, on pictures that the calibration has not seen."""
    x = np.float32(photos(2, seed=1)).transpose(0, 3, 1, 2) / 255 if x is None else x
    (exact,) = nd.load(*files, device="cpu", **options).forward(x)
    (y,) = nd.load(*files, precision="int8", calibration=FILE, **options).forward(x)
    return np.linalg.norm(y - exact) / np.linalg.norm(exact)


def in_int8(files):
    return nd.load(*files, precision="int8", calibration=FILE).engine.plan.int8_layers


def edit(change):
    content = json.loads(FILE.read_text())
    for layer in content["layers"]:
        change(layer)
    FILE.write_text(json.dumps(content))


def test_a_calibrated_network_runs_in_int8_near_float32_at_any_size_and_batch(tmp_path):
    files = write_network(tmp_path)
    report = nd.calibrate(*files, photos(8), FILE)
    assert (report.int8_layers, report.sensitive_layers) == ([1, 2, 3, 4], [])
    assert {1, 2, 3} <= set(report.int8_layers_here) == set(in_int8(files))
    assert 1e-4 < error_of(files) < 2e-2
    x = np.random.default_rng(0).random((3, 3, 12, 20), np.float32)
    assert 1e-4 < error_of(files, x, size=(20, 12), batch=2) < 2e-2


def test_the_report_gives_the_change_that_a_user_sees(tmp_path):
    files, pictures = write_network(tmp_path), photos(8)
    change = nd.calibrate(*files, pictures, FILE).change
    exact, net = nd.load(*files, device="cpu"), nd.load(*files, precision="int8", calibration=FILE)
    seen = []
    for picture in pictures:
        boxes = net.detect(picture, thresh=0.01, nms=0)
        for one in exact.detect(picture)[:300]:
            alike = [other for other in boxes if other.class_id == one.class_id]
            same = alike[np.abs(np.subtract([a.box for a in alike], one.box)).sum(axis=1).argmin()]
            seen.append((one.confidence, same.confidence))
    before, after = np.transpose(seen)
    assert (change.detections, change.lost) == (len(seen), (after <= 0.25).sum())
    assert change.mean_change == pytest.approx(np.abs(after - before).mean(), rel=1e-3)
    assert change.largest_change == pytest.approx(np.abs(after - before).max(), rel=1e-3)


@pytest.mark.parametrize("layer", [1, 3])
@pytest.mark.parametrize("objectness", [0, -9], ids=["with objects", "without any"])
def test_a_sensitive_layer_stays_in_more_bits(tmp_path, layer, objectness):
    def spoil(arrays):
        """Two huge weights that cancel leave 8 bits nothing for the others."""
        arrays[layer - 1, "weights"][1] = arrays[layer - 1, "weights"][0]
        arrays[layer, "weights"][:, :2, 0, 0] = 200, -200
        arrays[4, "biases"][4] = objectness

    files = write_network(tmp_path, change=spoil)
    report = nd.calibrate(*files, photos(8), FILE)
    assert report.sensitive_layers == [layer]
    assert bool(report.change.detections) == (objectness == 0)
    assert report.expected_change <= 0.02
    careful = error_of(files)
    assert nd.calibrate(*files, photos(8), FILE, tolerance=1).sensitive_layers == []
    assert careful < 2e-2 < error_of(files) / 3


def test_without_tolerance_no_layer_is_in_int8(tmp_path):
    files = write_network(tmp_path)
    assert nd.calibrate(*files, photos(8), FILE, tolerance=0).int8_layers == in_int8(files) == []


def test_a_processor_with_7_bit_weights_takes_only_the_layers_that_bear_them(tmp_path, monkeypatch):
    def coarsen(arrays):
        """A channel that is always 0 has the largest weights, so the others get few levels."""
        arrays[0, "weights"][0], arrays[1, "weights"][:, 0] = 0, 5

    files = write_network(tmp_path, NET + WIDE * 2, coarsen)
    with_7_bits = nd.calibrate(*files, photos(8), FILE, tolerance=1).expected_change
    use_instruction(monkeypatch, PMADDUBSW)
    assert in_int8(files) == [1]
    report = nd.calibrate(*files, photos(8), FILE, tolerance=0.8 * with_7_bits)
    assert (report.int8_layers, report.int8_layers_here, in_int8(files)) == ([1], [], [])
    use_instruction(monkeypatch, VPDPBUSD)
    assert in_int8(files) == [1]


def test_the_means_correct_the_bias_of_rounded_weights(tmp_path):
    def lift(arrays):
        """Each weight but the largest rounds to 0, and meets a value near 10."""
        arrays[0, "biases"][:] = 10
        arrays[1, "weights"][:] = 0.003
        arrays[1, "weights"][:, 0] = 1

    files = write_network(tmp_path, NET + WIDE * 2, lift)
    nd.calibrate(*files, photos(8), FILE, tolerance=1)
    corrected = error_of(files)
    edit(lambda layer: layer.update(mean=[0] * 64))
    assert corrected < 0.01
    assert error_of(files) == pytest.approx(63 * 0.003 / (1 + 63 * 0.003), rel=0.1)


def test_a_channel_that_the_pictures_left_dark_still_counts(tmp_path):
    def pass_on(arrays):
        arrays[0, "weights"][:] = np.eye(64, 3)[..., None, None]

    files = write_network(tmp_path, NET + WIDE * 2, pass_on)
    nd.calibrate(*files, [picture * np.uint8([1, 1, 0]) for picture in photos(8)], FILE)
    assert in_int8(files) == [1]
    assert error_of(files, np.full((1, 3, 16, 16), 0.4, np.float32)) < 2e-2


def test_layers_that_share_weights_keep_their_own_ranges(tmp_path):
    def amplify(arrays):
        arrays[1, "weights"] *= 10

    files = write_network(tmp_path, NET + WIDE * 2 + WIDE + "share_index=1\n", amplify)
    nd.calibrate(*files, photos(8), FILE, tolerance=1)
    assert in_int8(files) == [1, 2]
    assert error_of(files) < 5e-2


def test_only_plain_convolutions_of_another_layer_are_quantised(tmp_path):
    layers = WIDE, WIDE + "xnor=1\n", WIDE + "groups=2\n", WIDE, HEAD, WIDE
    files = write_network(tmp_path, NET + "".join(layers))
    assert nd.calibrate(*files, photos(8), FILE, tolerance=1).int8_layers == [3, 4]


def test_a_classifier_is_calibrated_by_its_best_class(tmp_path):
    files, pictures = write_network(tmp_path, CLASSIFIER), photos(8)
    report = nd.calibrate(*files, pictures, FILE)
    nets = nd.load(*files, device="cpu"), nd.load(*files, precision="int8", calibration=FILE)
    before, after = ([best for (best,) in net.classify(pictures, top=1)] for net in nets)
    assert [one.class_id for one in after] == [one.class_id for one in before]
    changes = [abs(a.confidence - b.confidence) for a, b in zip(after, before, strict=True)]
    assert (report.change.detections, report.change.lost) == (8, 0)
    assert 0 < report.change.mean_change == pytest.approx(np.mean(changes), rel=1e-3)


@pytest.mark.slow
def test_a_recurrent_network_on_grey_pictures_is_calibrated(tmp_path):
    net = NET.replace("channels=3", "channels=1\ntime_steps=2")
    crnn = "[crnn]\nsize=1\noutput=64\nhidden=8\nactivation=leaky\n"
    files = write_network(tmp_path, net + WIDE + crnn + WIDE + HEAD + "[avgpool]\n[softmax]\n")
    assert nd.calibrate(*files, photos(8), FILE).int8_layers == [2, 3]
    nets = nd.load(*files, device="cpu"), nd.load(*files, precision="int8", calibration=FILE)
    exact, narrow = ([best.confidence for (best,) in n.classify(photos(3), top=1)] for n in nets)
    assert narrow != exact
    assert narrow == pytest.approx(exact, abs=0.01)


def test_one_picture_will_do_with_a_warning(tmp_path):
    files = write_network(tmp_path)
    with pytest.warns(nd.DarknetWarning, match="with only 1 picture, "):
        assert nd.calibrate(*files, photos(1)[0], FILE).pictures == 1
    assert error_of(files) < 2e-2


def overflow(arrays):
    for layer in 0, 1, 2:
        arrays[layer, "weights"] *= 1e15


@pytest.mark.parametrize(
    ("network", "pictures", "message"),
    [
        ({}, [], "no picture is given"),
        ({}, [np.full((9, 9, 3), 7, np.uint8)] * 8, "every picture is blank"),
        ({"change": overflow}, photos(8), r"net\.weights: .* values are not finite"),
        ({"text": "[net]\ninputs=4\n[connected]\n"}, photos(8), "takes no pictures.*\n.* half"),
    ],
)
def test_what_cannot_be_calibrated_is_refused(tmp_path, network, pictures, message):
    with pytest.raises(nd.DarknetError, match=message):
        nd.calibrate(*write_network(tmp_path, **network), pictures, FILE)
    assert not FILE.exists()

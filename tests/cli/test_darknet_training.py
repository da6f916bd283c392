"""Darknet's command lines that train, and those of its classifier and its RNN."""

import io
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support.command import run_nd
from support.runs import FINAL, make_project, metrics, seen

from numba_darknet.formats.weights import write_weights

CLASSIFIER = (
    "[net]\nwidth=4\nheight=4\nchannels=3\nbatch=8\nmax_batches=3\n"
    "[conv]\nfilters=3\nsize=1\nactivation=linear\n[avgpool]\n[softmax]\n"
)
RNN = (
    "[net]\ninputs=128\nbatch=8\ntime_steps=8\nmax_batches=3\nadam=1\n"
    "[rnn]\noutput=16\nhidden=16\nactivation=tanh\n"
    "[connected]\noutput=128\nactivation=linear\n[softmax]\n"
)
FIGURE = r"\d+\.\d{6}"


@pytest.fixture
def darknet(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return lambda line, *more: run_nd(capsys, *line.split(), *more)


@pytest.fixture
def shapes(tmp_path, monkeypatch):
    make_project(tmp_path, monkeypatch)


@pytest.fixture
def colours(darknet):
    """Weights whose logits are the mean red, green and blue."""
    Path("a.cfg").write_text(CLASSIFIER)
    write_weights("a.weights", 0, [np.zeros(3, "f4"), np.eye(3, dtype="f4")])
    for name in "red", "lime", "blue":
        Image.new("RGB", (6, 5), name).save(f"{name}.png")
    Path("labels.txt").write_text("red\nlime\nblue")
    Path("list.txt").write_text("red.png\nlime.png\nblue.png\nblue.png")
    Path("a.data").write_text("classes=3\ntrain=list.txt\nvalid=list.txt\nlabels=labels.txt\n")


@pytest.mark.usefixtures("shapes")
def test_detector_train_logs_charts_and_goes_on_only_with_clear(darknet):
    status, out, err = darknet("detector train shapes.data tiny.cfg -dont_show -mjpeg_port 1 -map")
    line = rf" 6: {FIGURE}, {FIGURE} avg loss, {FIGURE} rate, {FIGURE} seconds, 24 images, "
    assert status == 0
    assert re.search(rf"^{line}{FIGURE} hours left$", out, re.M)
    assert f" mean_average_precision (mAP@0.50) = {metrics('map')[-1]:f}" in out
    assert "-mjpeg_port: it is skipped" in err
    assert Path("backup/tiny_best.weights").exists()
    for name in "chart.png", "chart_tiny.png":
        assert Path(name).read_bytes() == Path("backup/chart.png").read_bytes()
    assert darknet(f"detector train shapes.data tiny.cfg {FINAL}").status == 2
    assert darknet(f"detector train shapes.data tiny.cfg {FINAL} -clear").status == 0
    assert darknet(f"partial tiny.cfg {FINAL} tiny.conv.1 1 -i 0").status == 0
    assert (seen(FINAL), seen("tiny.conv.1")) == (24, 0)


@pytest.mark.usefixtures("shapes")
def test_map_epochs_sets_how_often_our_train_validates(darknet):
    status, *_ = darknet("train shapes.data tiny.cfg -map -mAP_epochs 68 --max-batches 103")
    validated = [row + 1 for row, score in enumerate(metrics("map")) if score is not None]
    assert (status, validated) == (0, [68 * 6 // 4, 103])
    assert not Path("chart.png").exists()


def test_another_overlap_for_a_trainings_map_is_refused(darknet):
    status, _, err = darknet("detector train a.data a.cfg -map -iou_thresh .75")
    assert (status, "-iou_thresh .75: this is not supported" in err) == (2, True)


@pytest.mark.usefixtures("colours")
def test_classifier_train_logs_epochs(darknet):
    status, out, _ = darknet("classifier train a.data a.cfg a.weights -topk")
    line = rf"3, 6\.000: {FIGURE}, {FIGURE} avg, {FIGURE} rate, {FIGURE} seconds, 24 images, "
    assert status == 0
    assert re.search(rf"^{line}{FIGURE} hours left\n accuracy top1 = 1\.000000", out, re.M)


@pytest.mark.usefixtures("colours")
def test_classifier_valid_prints_the_totals(darknet):
    Path("a.data").write_text("valid=list.txt\nlabels=labels.txt\ntop=2")
    Image.new("RGB", (6, 5), (100, 0, 255)).save("red.png")
    outcome = darknet("classifier valid a.data a.cfg a.weights")
    assert outcome[:2] == (0, "3: top 1: 0.750000, top 2: 1.000000\n")


@pytest.mark.usefixtures("colours")
def test_classifier_predict_prints_the_best(darknet, monkeypatch):
    best, other = np.array([np.e, 1]) / (np.e + 2)
    out = darknet("classifier predict a.data a.cfg a.weights blue.png").out
    assert re.fullmatch(rf"blue\.png: Predicted in {FIGURE} milli-seconds\.\nblue: {best:f}\n", out)
    # As with ImageNet, there are more names than classes.
    Path("short.names").write_text("r\ng\nb\nmore")
    Path("a.data").write_text("classes=3\nlabels=labels.txt\nnames=short.names")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"gone.png\nred.png\n")))
    status, out, err = darknet("classifier predict a.data a.cfg a.weights -t 2")
    assert out.endswith(f"\nr: {best:f}\ng: {other:f}\nEnter Image Path: \n")
    assert (status, "gone.png" in err, "first 3 of 4 names" in err) == (1, True, True)


def test_rnn_trains_and_generates(darknet):
    Path("a.cfg").write_text(RNN)
    Path("a.txt").write_text("abcd" * 64)
    status, out, _ = darknet("rnn train a.cfg -file a.txt")
    line = rf"^3: {FIGURE}, {FIGURE} avg, {FIGURE} rate, {FIGURE} seconds, 0\.750000 epochs$"
    assert status == 0
    assert re.search(line, out, re.M)
    generate = "rnn generate a.cfg backup/a_final.weights"
    theirs = darknet(f"{generate} -len 20 -srand 3 -temp .5 -seed", "-a b")
    ours = darknet(f"{generate} --length 20 --seed 3 --temperature .5", "--prompt=-a b")
    assert theirs == ours
    assert (theirs.out[:4], len(theirs.out)) == ("-a b", 25)
    assert "-tokens a.txt: this is not supported" in darknet(f"{generate} -tokens a.txt").err

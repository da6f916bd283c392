"""Classifiers from end to end: `nd train`, `nd map` and `nd classify`."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support.command import run_nd

import numba_darknet as nd
from numba_darknet.formats.weights import write_weights
from numba_darknet.model.model import read_graph
from numba_darknet.model.stock import stock_cfg
from numba_darknet.training.tasks.class_settings import class_augmentation_of, truth_maker

CFG = """[net]
width=4
height=4
channels=3
batch=8
max_batches=30
learning_rate=0.3
[conv]
filters=3
size=1
activation=linear
[avgpool]
[softmax]
"""
COLOURS = {"red": (255, 0, 0), "green": (0, 255, 0), "blue": (0, 0, 255)}
TREE = "warm -1\nblue -1\nred 0\n"


@pytest.fixture(autouse=True)
def colours(tmp_path, monkeypatch):
    """Pictures in a folder per class, and weights whose logits are the mean red, green and blue."""
    monkeypatch.chdir(tmp_path)
    Path("a.cfg").write_text(CFG)
    Path("a.names").write_text("\n".join(COLOURS))
    Path("a.tree").write_text(TREE)
    write_weights("a.weights", 0, [np.zeros(3, "f4"), np.eye(3, dtype="f4")])
    for part in "train", "valid":
        for name, colour in COLOURS.items():
            Path("data", part, name).mkdir(parents=True)
            Image.new("RGB", (6, 5), colour).save(f"data/{part}/{name}/1.png")


def test_classify_ranks_the_classes_of_the_pictures_middle():
    picture = np.full((4, 12, 3), (255, 0, 0), np.uint8)
    picture[:, 4:8] = 0, 255, 51
    labels = nd.load("a.cfg", "a.weights", names="a.names", outputs=[0]).classify(picture, top=2)
    _, green, blue = np.exp([0, 1, 0.2]) / np.exp([0, 1, 0.2]).sum()
    assert labels == [
        nd.Label(1, "green", pytest.approx(green)),
        nd.Label(2, "blue", pytest.approx(blue)),
    ]


def test_a_class_in_a_tree_has_the_product_of_its_ancestors():
    Path("a.cfg").write_text(CFG + "tree=a.tree\n")
    labels = nd.load("a.cfg", "a.weights").classify("data/train/red/1.png")
    warm = np.e / (np.e + 1)
    assert [label.class_id for label in labels] == [0, 2, 1]
    assert [label.confidence for label in labels] == pytest.approx([warm, warm, 1 - warm])


def test_nd_classify_names_an_unreadable_picture_and_does_the_rest(capsys):
    Path("broken.png").write_text("no")
    files = "a.cfg", "a.weights", "broken.png", "data/valid/blue"
    status, out, err = run_nd(capsys, "classify", *files, "--names=a.names", "--top=1", "--json=-")
    best = {"class_id": 2, "name": "blue", "confidence": pytest.approx(np.e / (np.e + 2))}
    assert (status, "broken.png" in err) == (1, True)
    assert json.loads(out) == [
        {"frame_id": 2, "filename": str(Path("data/valid/blue/1.png")), "labels": [best]}
    ]


def test_other_networks_do_not_classify(capsys):
    status, _, err = run_nd(capsys, "classify", stock_cfg("shapes"), "a.weights", "data/*/*/*")
    assert (status, "it is a detector" in err) == (2, True)


def test_nd_map_gives_top_1_and_top_k_on_darknets_lists(capsys):
    pictures = {"1_r": (9, 0, 0), "2_r": (5, 9, 0), "3_r": (0, 9, 5), "4_g": (0, 9, 0)}
    for name, colour in pictures.items():
        Image.new("RGB", (4, 4), colour).save(f"{name}.png")
    Path("valid.txt").write_text("".join(f"{name}.png\n" for name in pictures))
    Path("labels.txt").write_text("r\ng\nb\n")
    Path("a.data").write_text("classes=3\nvalid=valid.txt\nlabels=labels.txt\nnames=a.names\ntop=2")
    status, out, err = run_nd(capsys, "map", "a.data", "a.cfg", "a.weights", "--json", "-")
    found = json.loads(out)
    assert (status, found["top1"], found["topk"], found["k"]) == (0, 0.5, 0.75, 2)
    by_class = [(row["name"], row["top1"]) for row in found["classes"]]
    assert by_class == [("red", 1 / 3), ("green", 1), ("blue", None)]
    assert "top-1 = 50.00%, top-2 = 75.00% on 4 pictures" in err
    assert run_nd(capsys, "map", "a.data", "a.cfg", "a.weights", "--iou", "0.7").status == 2


def test_a_folder_per_class_trains_and_leaves_its_names(capsys):
    status, out, err = run_nd(capsys, "train", "data", "a.cfg", "--map", "--out", "run")
    assert (status, "Warning" in err) == (0, False)
    assert "top-1 accuracy = 1.000000" in out
    with Path("run/metrics.csv").open() as file:
        assert list(csv.DictReader(file))[-1]["top1"] == "1"
    net = nd.load("a.cfg", "run/a_best.weights", names="run/a.names")
    assert [net.classify(f"data/valid/{name}/1.png")[0].name for name in COLOURS] == list(COLOURS)


def test_a_names_file_of_somebody_elses_is_kept(capsys):
    Path("a.names").write_text("mine\n")
    assert run_nd(capsys, "train", "data", "a.cfg", "--out", ".").status == 0
    assert Path("earlier-1/a.names").read_text() == "mine\n"
    assert Path("a.names").read_text().split() == sorted(COLOURS)


def test_a_tree_trains_and_is_scored_on_its_leaves():
    Path("a.cfg").write_text(CFG + "tree=a.tree\n")
    Path("a.names").write_text("warm\nblue\nred\n")
    for part in "train", "valid":
        Path(f"{part}.txt").write_text(f"data/{part}/red/1.png\ndata/{part}/blue/1.png")
    Path("a.data").write_text("train=train.txt\nvalid=valid.txt\nlabels=a.names")
    result = nd.train("a.data", "a.cfg", map=True)
    assert (result.top1, result.map) == (1, None)
    assert result.loss < 0.2


def test_faults_are_reported_together_and_nothing_is_written(capsys):
    Path("data/train/red/2.png").write_text("no")
    status, _, err = run_nd(capsys, "train", "data", "a.cfg", "--set", "gaussian_noise=5")
    assert (status, "gaussian_noise is not" in err, "2.png" in err) == (2, True, True)
    assert not Path("backup").exists()
    status, _, err = run_nd(capsys, "train", "data", "a.cfg", "--skip-unreadable")
    assert (status, "1 of 4 pictures are skipped" in err) == (0, True)


def test_truths_are_smoothed_or_follow_the_tree():
    smoothed = truth_maker(read_graph("a.cfg", {"label_smooth_eps": 0.1}))
    assert smoothed(1).tolist() == pytest.approx([0.05, 0.9, 0.05])
    Path("a.tree").write_text("a -1\nb -1\nc 0\nd 0\ne 1\nf 1\ng 3\n")
    in_tree = truth_maker(read_graph("a.cfg", {"0.filters": 7, "softmax.tree": "a.tree"}))
    assert in_tree(3).tolist() == [1, 0, 0, 1, -1234, -1234, -1234]
    assert in_tree(5).tolist() == [0, 1, -1234, -1234, 0, 1, -1234]


@pytest.mark.parametrize(
    ("keys", "blends"),
    [
        ({}, ()),
        ({"mixup": 1}, ("mixup",)),
        ({"mixup": 1, "cutmix": 1}, ("cutmix",)),
        ({"mosaic": 1, "cutmix": 1}, ("cutmix", "mosaic")),
    ],
)
def test_the_keys_choose_blends_as_in_darknet(keys, blends):
    options = class_augmentation_of(read_graph("a.cfg", keys).net)
    assert (options.blends, options.min_crop, options.max_crop) == (blends, 4, 8)


@pytest.mark.slow
def test_the_stock_classifier_learns_handwritten_digits(capsys):
    from sklearn.datasets import load_digits

    digits = load_digits()
    for index, (pixels, digit) in enumerate(zip(digits.images, digits.target, strict=True)):
        folder = Path("digits", "train" if index % 5 else "valid", str(digit))
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray((pixels * 255 / 16).astype(np.uint8)).save(folder / f"{index}.png")
    cfg = stock_cfg("classifier")
    assert run_nd(capsys, "train", "digits", cfg, "--max-batches", 500).status == 0
    result = nd.evaluate("digits", cfg, "backup/classifier_final.weights")
    print(f"top-1 {result.top1:.4f}")
    assert result.images == 360
    assert result.top1 >= 0.97

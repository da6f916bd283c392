import json
from pathlib import Path

import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from support.command import run_nd
from support.dots import CFG, GREEN, RED, write_detector, write_picture

import numba_darknet as nd
from numba_darknet.evaluation.coco_ids import result_ids
from numba_darknet.plots.drawing import class_colour
from numba_darknet.zoo.classes import coco_names

MODEL = "dots.cfg", "dots.weights"


@pytest.fixture(autouse=True)
def data_set(tmp_path, monkeypatch):
    """Of two red truths one is found. Green's only truth is found with an IoU of 0.625."""
    monkeypatch.chdir(tmp_path)
    write_detector(tmp_path)
    write_picture(Path("set/a.png"), (1, 2, RED), (3, 0, GREEN))
    write_picture(Path("set/b.png"))
    Path("set/a.txt").write_text("0 .375 .625 .25 .25\n1 .875 .125 .25 .15625")
    Path("set/b.txt").write_text("0 .5 .5 .25 .25")
    Path("set/valid.txt").write_text("a.png\nb.png")
    write_data("valid=valid.txt")


def write_data(text):
    Path("set/a.data").write_text(f"{text}\nnames=dots.names")


def test_the_command_and_the_function_give_the_same_known_scores(capsys):
    status, out, err = run_nd(capsys, "map", "set/a.data", *MODEL, "--cpu", "--json", "-")
    scores = json.loads(out)
    assert status == 0
    assert [(row["name"], row["ap"]) for row in scores["classes"]] == [("red", 0.5), ("green", 1)]
    assert (scores["map"], scores["precision"], scores["recall"]) == (0.75, 1, 2 / 3)
    assert "mAP@0.5 = 75.00%" in err
    result = nd.evaluate("set/a.data", *MODEL, cpu=True, json="scores.json")
    assert json.loads(Path("scores.json").read_text()) == scores
    assert result.classes[0]["ap"] == result.classes[0].ap == 0.5
    del scores["classes"]
    assert {key: getattr(result, key) for key in scores} == scores


@pytest.mark.parametrize(
    ("flags", "key", "value"),
    [
        ("--iou 0.7", "map", 0.25),
        ("--points 11", "map", (6 / 11 + 1) / 2),
        ("--thresh 0.9", "recall", 1 / 3),
    ],
)
def test_flags_change_the_score(capsys, flags, key, value):
    out = run_nd(capsys, "map", "set/a.data", *MODEL, "--json", "-", *flags.split()).out
    assert json.loads(out)[key] == pytest.approx(value)


@pytest.mark.parametrize(
    ("key", "flags", "ap"),
    [(0, [], 0), (0, ["--letterbox"], 1), (1, [], 1), (1, ["--no-letterbox"], 0)],
)
def test_pictures_are_resized_as_the_flag_or_else_the_cfg_says(capsys, key, flags, ap):
    """Stretched to twice its height, the dot gives boxes of half the truth's."""
    Path("dots.cfg").write_text(CFG.replace("batch=64", f"batch=64\nletter_box={key}"))
    wide = Image.new("RGB", (4, 2))
    wide.putpixel((1, 0), RED)
    wide.save("set/b.png")
    Path("set/b.txt").write_text("0 .375 .25 .25 .5")
    Path("set/valid.txt").write_text("b.png")
    out = run_nd(capsys, "map", "set/a.data", *MODEL, "--iou", 0.7, "--json", "-", *flags).out
    assert json.loads(out)["classes"][0]["ap"] == ap


def test_the_training_pictures_are_scored_only_when_asked(capsys):
    write_data("train=valid.txt")
    for command in ("map",), ("detector", "map"), ("detector", "valid"):
        status, out, err = run_nd(capsys, *command, "set/a.data", *MODEL)
        assert (status, out) == (2, "")
        assert "write valid = valid.txt" in err
    write_data("train=valid.txt\nvalid=valid.txt")
    status, _, err = run_nd(capsys, "map", "set/a.data", *MODEL)
    assert status == 0
    assert "shares 2" in err


@pytest.mark.parametrize(("crowd_class", "false"), [(0, 0), (1, 1)])
def test_a_crowd_excuses_the_detections_of_its_class_within_it(crowd_class, false):
    write_picture(Path("set/b.png"), (0, 0, RED))
    crowds = {"version": 1, "pictures": {"b.png": [[crowd_class, 0.5, 0.5, 1, 1]]}}
    Path("set/crowds.json").write_text(json.dumps(crowds))
    write_data("valid=valid.txt\ncrowds=crowds.json")
    assert nd.evaluate("set/a.data", *MODEL).fp == false


@pytest.mark.parametrize(
    ("line", "target"),
    [
        ("map {} --json r.json", "r.json"),
        ("map {} --coco-results r.json", "r.json"),
        ("map {} --report p", "p/report.html"),
        ("map {} --report p", "p/mistakes.csv"),
        ("map {} --plots p", "p/confusion.png"),
        ("detector valid {}", "results/comp4_det_test_red.txt"),
        ("check set/a.data --json r.json", "r.json"),
        ("check set/a.data --sheet s.png", "s.png"),
        ("anchors set/a.data --count 2 --json r.json", "r.json"),
        ("detector calc_anchors set/a.data -num_of_clusters 2 -width 64 -height 64", "anchors.txt"),
    ],
)
def test_only_untouched_results_are_replaced_unasked(capsys, line, target):
    write_data("train=valid.txt\nvalid=valid.txt")
    words = line.format("set/a.data dots.cfg dots.weights").split()
    assert [run_nd(capsys, *words).status for _ in "12"] == [0, 0]
    Path(target).write_bytes(b"mine")
    assert (run_nd(capsys, *words).status, Path(target).read_bytes()) == (2, b"mine")
    assert run_nd(capsys, *words, "--overwrite").status == 0
    assert Path(target).read_bytes() != b"mine"


def test_cocos_own_classes_get_cocos_own_ids():
    pictures = [Path("COCO_val2014_000000000042.jpg"), Path("000000000139.jpg")]
    names = coco_names()
    images, categories = result_ids(pictures, names, None)
    ids = dict(zip(names, categories, strict=True))
    assert images == [42, 139]
    assert [ids[name] for name in ("person", "stop sign", "dog", "toothbrush")] == [1, 13, 18, 90]
    assert result_ids(pictures, ["motorcycle", *names[:3], *names[4:]], None)[1][:2] == [4, 1]
    assert result_ids(pictures, [f"{name}s" for name in names], None)[1] == list(range(80))


def test_difficult_boxes_excuse_detections():
    write_picture(Path("set/b.png"), (0, 0, RED))
    assert nd.evaluate("set/a.data", *MODEL).fp == 1
    Path("set/hard_a.txt").write_text("")
    Path("set/hard_b.txt").write_text("0 .125 .125 .25 .25")
    Path("set/hard.txt").write_text("hard_a.png\nhard_b.png")
    write_data("valid=valid.txt\ndifficult=hard.txt")
    assert nd.evaluate("set/a.data", *MODEL).fp == 0


def test_unreadable_pictures_give_no_score(capsys):
    for name in ("a", "b"):
        Path(f"set/{name}.png").write_bytes(b"")
    status, out, err = run_nd(capsys, "map", "set/a.data", *MODEL)
    assert (status, out) == (2, "")
    assert "a.png" in err
    assert "b.png" in err


def test_bad_settings_are_refused():
    for options in ({"iou": 50}, {"points": 1}, {"thresh": float("nan")}, {"cpu": 1, "gpu": 1}):
        with pytest.raises(nd.DarknetError, match=f"--{next(iter(options))}"):
            nd.evaluate("set/a.data", *MODEL, **options)
    write_data("valid=valid.txt\nclasses=3")
    with pytest.raises(nd.DarknetError, match=r"classes=3, but dots\.cfg has classes=2"):
        nd.evaluate("set/a.data", *MODEL)


def test_coco_results_give_pycocotools_our_ap(capsys):
    boxes = [(5, 7, [1, 2, 1, 1]), (5, 2, [3, 0.1875, 1, 0.625]), (6, 7, [1.5, 1.5, 1, 1])]
    content = {
        "images": [{"id": 6, "file_name": "b.png"}, {"id": 5, "file_name": "set\\a.png"}],
        "categories": [{"id": 2, "name": "green"}, {"id": 7, "name": "red"}],
        "annotations": [
            {"id": number, "image_id": i, "category_id": c, "bbox": box, "area": 1, "iscrowd": 0}
            for number, (i, c, box) in enumerate(boxes, 1)
        ],
    }
    Path("truth.json").write_text(json.dumps(content))
    flags = "--coco-results", "found.json", "--coco-annotations", "truth.json", "--json", "-"
    ours = json.loads(run_nd(capsys, "map", "set/a.data", *MODEL, *flags).out)["map_50_95"]
    truth = COCO("truth.json")
    theirs = COCOeval(truth, truth.loadRes("found.json"), "bbox")
    theirs.evaluate()
    theirs.accumulate()
    theirs.summarize()
    assert ours == pytest.approx(theirs.stats[0]) == pytest.approx((51 / 101 + 0.3) / 2)


def test_coco_results_go_by_stems_and_class_numbers_by_default():
    nd.evaluate("set/a.data", *MODEL, coco_results="found.json")
    best = json.loads(Path("found.json").read_text())[0]
    assert (best["image_id"], best["category_id"], best["bbox"]) == ("a", 0, [1, 2, 1, 1])
    with pytest.raises(nd.DarknetError, match="overwrite an input"):
        nd.evaluate("set/a.data", *MODEL, coco_results="set/valid.txt")


def test_plots_show_the_curves_and_the_matrix():
    nd.evaluate("set/a.data", *MODEL, plots="plots")
    curves, matrix = (
        {colour for _, colour in Image.open(f"plots/{name}.png").getcolors(1 << 20)}
        for name in ("precision_recall", "confusion")
    )
    assert {tuple(value * 4 // 5 for value in class_colour(i)) for i in (0, 1)} <= curves
    assert {(31, 99, 196), (143, 177, 226)} <= matrix  # all of a row, and half of one

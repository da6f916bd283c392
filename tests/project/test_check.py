import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support.command import run_nd
from support.labelled import CFG, write, write_set

from numba_darknet.plots.drawing import class_colour

FITTED = CFG.replace("170", "14").replace("classes=80", "classes=2").replace("1,2,3", "1,2")
FITTED = FITTED.replace("policy=poly", "max_batches=2")


@pytest.fixture(autouse=True)
def data_set(workplace):
    write_set("set", "darknet")
    write("model.cfg", FITTED)
    write("set/train.txt", "\n".join(f"images/{index}.png" for index in range(8)))
    write("set/valid.txt", "images/8.png\nimages/9.png")
    write("set/a.data", "classes=2\ntrain=train.txt\nvalid=valid.txt\nnames=classes.txt")


def break_the_data():
    write("set/classes.txt", "cat")
    write("set/labels/1.txt", "0 .5 .5 .1 .1\n2 .5 .5 .1 .1")
    write("set/labels/9.txt", "0 40 20 10 10")
    Path("set/images/2.png").unlink()
    Path("set/images/3.png").write_bytes(Path("set/images/3.png").read_bytes()[:80])
    return ["has 1 names", "1.txt:2: class 2", "9.txt:1: ", "train.txt:3: ", "3.png: the picture"]


def test_a_sound_set_gets_its_boxes_counted(capsys):
    write("set/labels/0.txt", "1 .5 .5 .1 .1\n" * 3)
    status, out, err = run_nd(capsys, "check", "set/a.data", "--json", "-")
    report = json.loads(out)
    rows = [(row["name"], row["train_boxes"], row["valid_boxes"]) for row in report["classes"]]
    assert (status, rows, report["most_boxes"]) == (0, [("cat", 7, 2), ("no", 10, 2)], 3)
    assert "Faults: 0. Warnings: 0." in err


@pytest.mark.parametrize("command", [["check"], ["train", "--map"]])
def test_faults_of_every_kind_come_at_once(capsys, command):
    expected = [*break_the_data(), "Set filters=14", "the file is empty"]
    write("model.cfg", FITTED.replace("filters=14", "filters=15"))
    write("a.weights", "")
    status, _, err = run_nd(capsys, *command, "set/a.data", "model.cfg", "a.weights")
    assert (status, [part for part in expected if part not in err]) == (2, [])
    assert not Path("backup").exists()


@pytest.mark.parametrize("command", [["check"], ["train", "--map"]])
def test_a_cfg_that_cannot_be_built_does_not_hide_the_data_s_faults(capsys, command):
    expected = [*break_the_data(), "[maxpol]"]
    write("model.cfg", FITTED.replace("maxpool", "maxpol"))
    err = run_nd(capsys, *command, "set/a.data", "model.cfg").err
    assert [part for part in expected if part not in err] == []


def test_no_fault_is_cut_off(capsys):
    write("set/labels/1.txt", "cat .5 .5 .1 .1\n" * 50)
    status, out, _ = run_nd(capsys, "check", "set/a.data", "--json", "-")
    assert (status, len(json.loads(out)["faults"])) == (2, 50)


def test_doubts_are_warnings(capsys):
    for index in 8, 9:
        write(f"set/labels/{index}.txt", "0 .5 .5 .1 .1")
    Path("set/labels/0.txt").unlink()
    status, _, err = run_nd(capsys, "check", "set/a.data", "model.cfg", "--set", "yolo.max=1")
    assert status == 0
    for part in "no such label file", "set max=2", "no validation box has the class 'no'":
        assert part in err


def test_the_sheet_s_boxes_lie_around_the_augmented_objects(capsys):
    for index in range(8):
        write(f"set/labels/{index}.txt", f"0 {55 / 80} {(18 + index) / 40} {30 / 80} {16 / 40}")
    flags = "--set", "width=160", "--set", "height=160", "--sheet", "out/sheet.png"
    assert run_nd(capsys, "check", "set/a.data", "model.cfg", *flags).status == 0
    sheet = np.array(Image.open("out/sheet.png"))
    lefts = set()
    for tile in np.array_split(sheet[:490], 4, axis=1):
        box, thing = (np.nonzero((tile == c).all(axis=2)) for c in (class_colour(0), (0, 0, 255)))
        assert box[1].min() == pytest.approx(thing[1].min(), abs=10)
        assert box[0].max() == pytest.approx(thing[0].max(), abs=16)
        lefts.add(box[1].min() // 10)
    assert len(lefts) > 1


def test_labels_that_would_be_misread_are_faults(capsys):
    write("set/labels/classes.txt", "no\ncat")
    Path("set/labels/0.txt").unlink()
    write("set/images/0.xml", "<annotation><object/></annotation>")
    for index in range(1, 8):
        write(f"set/labels/{index}.txt", "0 .05 .05 .5 .5")
    status, _, err = run_nd(capsys, "check", "set/a.data")
    expected = "made with 'no' as class 0", "0.xml: these labels are Pascal", "7 of 7 boxes"
    assert (status, [part for part in expected if part not in err]) == (2, [])


def test_labelled_pictures_on_no_list_are_told(capsys):
    write("set/valid.txt", "images/8.png")
    assert "9.png: 1 labelled pictures" in run_nd(capsys, "check", "set/a.data").err

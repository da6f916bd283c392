"""Bad lines and boxes are in formats/test_labels.py; missing and empty files in
formats/test_dataset.py; `max` in training/test_run.py."""

import json
import unicodedata
from pathlib import Path

import numpy as np
import pytest

LABELS = Path("images/b.txt")


def test_what_numpy_saves_is_read(nd):
    np.savetxt(LABELS, np.loadtxt(LABELS), header="class x y w h")
    assert "\n1.000000000000000000e+00 " in LABELS.read_text()
    nd.assert_reads_as_clean()


@pytest.mark.parametrize(
    ("picture", "labels"),
    [
        ("images/b.png", "images/b.TXT"),
        ("Images/b.png", "Labels/b.txt"),
        ("x/é.png", unicodedata.normalize("NFD", "x/é.txt")),
    ],
)
def test_labels_are_found_as_they_were_on_windows_or_macos(nd, picture, labels):
    for old, new in ("images/b.png", picture), (LABELS, labels):
        Path(new).parent.mkdir(exist_ok=True)
        Path(old).rename(new)
    Path("valid.txt").write_text(picture, "utf-8")
    nd.assert_reads_as_clean()


def test_a_picture_does_not_take_the_labels_of_a_namesake_in_another_case(nd):
    if Path("images/B.png").exists():
        pytest.skip("this file system ignores case")
    Path("images/B.png").write_bytes(Path("images/b.png").read_bytes())
    Path("valid.txt").write_text("images/b.png\nimages/B.png")
    assert "B.txt: no such label file" in nd.report()["warnings"][0]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("class\tx1\ty1\twidth\theight", "is it a heading"),
        ('"0" "0.5" "0.5" "0.1" "0.1"', "numbers in quotes"),
        ("0;0,5;0,5;0,1;0,1", "semicolons"),
        ("0 0.5 0.5 1e\u22121 0.1", "MINUS SIGN"),
        ("0 0.5 0.5 #DIV/0! 0.1", "'#DIV/0!' is not a number"),
        ("#N/A 0.5 0.5 0.1 0.1", "the class is the name '#N/A'"),
        ("0_1 0.5 0.5 0.1 0.1", "'0_1'"),
        ("[0.  0.5 0.5 0.1 0.1]", "printed array"),
        ("0 50.2 48.1 10.5 12", "percentages"),
    ],
)
def test_what_a_spreadsheet_or_a_script_wrote_is_named(nd, line, cause):
    LABELS.write_text(line, "utf-8")
    fault = nd.fault()
    assert fault.startswith(f"{LABELS}:1: ")
    assert cause in fault


def test_corners_in_place_of_the_centre_are_told_from_a_slight_overhang(nd):
    LABELS.write_text("0 0.96 0.5 0.1 0.1\n1 0.1 0.2 0.8 0.9")
    slight, far = nd.report()["warnings"]
    assert slight.endswith(":1: a box reaches over the picture's edge and is clipped.")
    assert "a corner, not the centre" in far


@pytest.mark.parametrize(
    ("labels", "names"),
    [
        pytest.param("images", "images/classes.txt", id="labelImg"),
        pytest.param("labels", "classes.txt", id="Label Studio"),
        pytest.param("images", "images/_darknet.labels", id="Roboflow"),
        pytest.param("images", "obj.names", id="CVAT"),
    ],
)
def test_a_labelling_tools_export_becomes_a_project_whatever_a_mac_added(nd, labels, names):
    Path("export/labels").mkdir(parents=True)
    Path("images").rename("export/images")
    for path in list(Path("export/images").glob("*.txt")):
        path.rename(Path("export", labels, path.name))
    Path("dots.names").rename(Path("export", names))
    Path("export/notes.json").write_text('{"categories": [{"id": 0, "name": "red"}]}')
    Path("export/__MACOSX/images").mkdir(parents=True)
    for name in "images/._a.png", "images/._a.txt", ".DS_Store", "__MACOSX/images/._b.png":
        Path("export", name).write_bytes(b"\0\x05\x16\x07")
    status, _, err = nd("new", "export", "--from-scratch", "--out", "made")
    assert status == 0, err
    report = json.loads(nd("check", *Path("made").glob("*.data"), "--json", "-")[1])
    boxes = {one["name"]: one["train_boxes"] + one["valid_boxes"] for one in report["classes"]}
    assert (report["faults"], boxes) == ([], {"red": 2, "green": 2})

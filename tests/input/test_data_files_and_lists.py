"""Keys, paths and .names files are in formats/test_datafile.py; missing pictures in
formats/test_dataset.py; `valid` in training/test_run.py; dont_show in cli/test_detect.py."""

import os
import shutil
import subprocess
import unicodedata
from pathlib import Path

import pytest
from support.dots import write_picture
from support.runs import ND

import numba_darknet
from numba_darknet.formats.class_labels import read_labelled

DECOMPOSED = unicodedata.normalize("NFD", "café")


def test_training_needs_train_and_scoring_does_not(nd):
    Path("dots.data").write_text("valid=valid.txt\nnames=dots.names")
    status, _, err = nd.train()
    assert status == 2
    assert "dots.data: train is not set.\nAdd a line like train = " in err
    nd.assert_reads_as_clean()


def test_the_backup_folder_is_created(nd):
    Path("dots.data").write_text("train=train.txt\nbackup=my runs\\first\\")
    assert nd.train()[0] == 0
    assert Path("my runs/first/dots_final.weights").is_file()


def test_a_backup_folder_that_is_not_writable_stops_the_run_before_it_starts(nd, monkeypatch):
    Path("backup").mkdir()
    monkeypatch.setattr(os, "access", lambda path, _: Path(path).name != "backup")
    status, _, err = nd.train()
    assert (status, list(Path("backup").iterdir())) == (2, [])
    assert "backup: this folder is not writable" in err


def test_a_picture_is_tried_here_then_beside_the_list_then_beside_the_data_file(nd):
    Path("set/lists").mkdir(parents=True)
    Path("set/lists/all.txt").write_text("x.png")
    Path("set/a.data").write_text("valid=lists/all.txt\nnames=dots.names")
    folders = ["", "set/lists", "set"]
    for folder in folders:
        Path(folder, "x.png").write_text("not to be read")
        shutil.copy("images/a.txt", Path(folder, "x.txt"))
    for folder in folders:
        shutil.copy("images/a.png", Path(folder, "x.png"))
        nd.assert_reads_as_clean("set/a.data")
        Path(folder, "x.png").unlink()


def test_a_picture_that_is_listed_twice_counts_twice(nd):
    Path("train.txt").write_text("images/a.png\n" * 2)
    report = nd.report()
    assert (report["train_pictures"], report["classes"][0]["train_boxes"]) == (2, 2)


@pytest.mark.parametrize(
    ("folder", "written"),
    [
        ("my set", "\u201cmy set/b.png\u201d"),
        ("my set", "\u2018my set/b.png\u2019"),
        ("Photos", ".\\photos\\B.PNG"),
        (DECOMPOSED, "café/b.png"),
        ("café", f"{DECOMPOSED}/b.png"),
    ],
)
def test_a_path_is_found_as_it_was_on_windows_or_macos(nd, folder, written):
    Path("images").rename(folder)
    Path("valid.txt").write_text(written, "utf-8")
    Path("valid.txt").rename("Valid List.txt")
    Path("dots.data").write_text("valid=\u201cvalid list.txt\u201d # x\nnames=dots.names", "utf-8")
    nd.assert_reads_as_clean()


def test_accents_in_paths_and_names_work_under_an_ascii_locale():
    Path("images").rename("café")
    Path("train.txt").write_text("café/a.png", "utf-8")
    Path("dots.data").write_text("train=train.txt\nnames=dots.names")
    Path("dots.names").write_text("rouge\nvert pâle", "utf-8")
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    environment = {
        **os.environ,
        **locale,
        "PYTHONPATH": str(Path(numba_darknet.__file__).parents[1]),
    }
    done = subprocess.run([*ND, "check", "dots.data"], env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert b"Faults: 0." in done.stdout


def test_of_two_pictures_that_differ_only_in_case_neither_is_guessed(nd):
    if write_picture(Path("images/B.png")).samefile("images/b.png"):
        pytest.skip("this file system ignores case")
    Path("valid.txt").write_text("images/b.PNG")
    assert "1 of its 1 pictures are missing" in nd.fault()


@pytest.mark.parametrize("start", ["C:\\Users\\me\\", "/content/drive/", "data/"])
def test_a_path_from_another_machine_or_from_cvat_gets_the_one_that_exists(nd, start):
    Path("valid.txt").write_text(f"{start}images/b.png")
    fault = nd.fault()
    assert fault.endswith(f"Did you mean {Path('images/b.png')}?")
    assert ("drive letters" in fault) == (start[1] == ":" and os.name != "nt")


def test_the_hidden_files_that_a_listing_caught_are_left_out(nd):
    Path("valid.txt").write_text("images/._b.png\nimages/b.png\n.DS_Store\nimages\\Thumbs.db")
    report = nd.report()
    assert (report["faults"], report["valid_pictures"]) == ([], 1)
    assert report["warnings"] == [
        "valid.txt:1: '._b.png' is a hidden file of macOS or Windows, and is left out. "
        "(And 2 more like it.)"
    ]


def test_names_in_one_row_are_told_that_commas_do_not_separate(nd):
    Path("dots.names").write_text("red,green")
    assert "1 names, and the cfg has classes=2. Commas do not separate" in nd.fault()


def test_class_folders_from_a_mac_are_the_classes_that_were_typed():
    pictures = [write_picture(Path("set", name, "1.png")) for name in ("cafe", DECOMPOSED)]
    write_picture(Path("set/__MACOSX/cafe/._1.png"))
    Path("set.txt").write_text("\n".join(map(str, pictures)), "utf-8")
    for source in "set", "set.txt":
        assert [one.class_id for one in read_labelled(Path(source), ["café", "cafe"])] == [1, 0]

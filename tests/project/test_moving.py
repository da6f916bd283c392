"""A project still works elsewhere, and so does one that an earlier release made."""

import json
import shutil
from pathlib import Path

import pytest
from support.command import run_nd
from support.labelled import write, write_set


def assert_sound(capsys, project):
    write("train.txt", "a namesake in the current folder")
    run = run_nd(capsys, "check", f"{project}/set.data", "--json", "-")
    report = json.loads(run.out)
    assert (report["faults"], report["warnings"]) == ([], [])
    assert (report["train_pictures"], report["valid_pictures"]) == (8, 2)


def make(capsys, format):
    write_set("home/set", format)
    return run_nd(capsys, "new", "home/set", "--model", "model.cfg", "--out", "home/p")


@pytest.mark.parametrize("format", ["darknet", "voc"])
def test_a_project_trains_after_it_was_zipped_with_its_pictures(capsys, format):
    make(capsys, format)
    Path("home/p/backup").rmdir()  # as some archivers drop empty folders
    shutil.unpack_archive(shutil.make_archive("all", "zip", "home"), "far")
    shutil.rmtree("home")
    assert_sound(capsys, "far/p")
    train = "train", "far/p/set.data", "far/p/set.cfg", "--max-batches", "1"
    assert run_nd(capsys, *train).status == 0
    assert Path("far/p/backup/set_final.weights").exists()


@pytest.mark.parametrize("format", ["darknet", "voc"])
def test_a_project_that_is_moved_alone_finds_its_pictures(capsys, format):
    make(capsys, format)
    Path("home/p").rename("alone")
    assert_sound(capsys, "alone")


def test_a_project_of_version_1_opens_and_a_later_one_is_refused(capsys):
    folder = write_set("set", "darknet").absolute()
    project = Path("p").absolute()
    write("p/.nd-project", "nd new wrote this folder, and reads no labels here.\n")
    for part, own in ("train", range(8)), ("valid", (8, 9)):
        write(f"p/{part}.txt", "".join(f"{folder}/images/{index}.png\n" for index in own))
    lists = "".join(f"{part} = {project}/{part}.txt\n" for part in ("train", "valid"))
    write("p/set.data", f"classes = 2\n{lists}backup = {project}/backup\n")
    assert_sound(capsys, "p")
    write("p/.nd-project", "version = 3\n")
    assert "later release" in run_nd(capsys, "check", "p/set.data").err


@pytest.mark.parametrize("edited", ["set.cfg", "valid.txt", "pictures/3.txt"])
def test_only_an_untouched_project_is_made_again_unasked(capsys, edited):
    assert [make(capsys, "voc").status for _ in "12"] == [0, 0]
    write(f"home/p/{edited}", "mine")
    assert make(capsys, "voc").status == 2
    assert Path("home/p", edited).read_text() == "mine"

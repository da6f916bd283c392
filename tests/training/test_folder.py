"""No run costs an earlier or a simultaneous one its files."""

import shutil
import subprocess
from pathlib import Path

import pytest
from support.command import run_nd
from support.runs import (
    FINAL,
    LAST,
    ND,
    TRAIN,
    append,
    before_step,
    contents,
    interrupted_in,
    make_project,
    metrics,
    seen,
    train,
    weights_files,
)

import numba_darknet as nd
from numba_darknet.training import folder

pytestmark = pytest.mark.filterwarnings("ignore::numba_darknet.errors.DarknetWarning")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    make_project(tmp_path, monkeypatch)
    monkeypatch.setattr(folder, "_SECONDS_TO_DIE", 0)


def test_a_folder_in_use_refuses_every_other_run_and_is_free_afterwards(capsys, monkeypatch):
    shutil.copy("tiny.cfg", "other.cfg")
    others = (
        TRAIN,
        (*TRAIN, "--resume"),
        (*TRAIN, "--overwrite"),
        ("detector", *TRAIN, "--out", Path("backup").absolute()),
        ("train", "shapes.data", "other.cfg"),
        ("rnn", "train", "tiny.cfg", "--file", "tiny.cfg"),
    )
    outcomes = []
    with monkeypatch.context() as patch:
        before_step(patch, 2, lambda _: outcomes.extend(run_nd(capsys, *one) for one in others))
        train()
    assert [(one.status, "another run is using" in one.err) for one in outcomes] == [(2, True)] * 6
    assert metrics("iteration") == [1, 2, 3, 4, 5, 6]
    assert train(resume=True).iterations == 6


def test_the_lock_of_another_process_lasts_just_until_it_is_killed():
    with subprocess.Popen([*ND, *TRAIN, "--max-batches=1000000"], stdout=subprocess.PIPE) as run:
        try:
            assert b"avg loss" in run.stdout.readline()
            with pytest.raises(nd.DarknetError, match="another run"):
                train()
        finally:
            run.kill()
    assert train(overwrite=True).iterations == 6


def test_the_same_command_again_keeps_the_first_run(capsys):
    train()
    earlier = contents()
    status, _, err = run_nd(capsys, *TRAIN)
    assert (status, "earlier-1" in err, contents("backup/earlier-1")) == (0, True, earlier)
    assert weights_files() == weights_files("backup/earlier-1")


def test_another_run_is_refused_unless_it_may_overwrite(capsys):
    train(map=True)
    earlier = contents()
    status, _, err = run_nd(capsys, *TRAIN, "--seed", 1)
    assert (status, contents(), "--out" in err, "--overwrite" in err) == (2, earlier, True, True)
    assert run_nd(capsys, *TRAIN, "--seed", 1, "--overwrite")[::2] == (0, "")
    train(out="alone", seed=1)
    assert (weights_files(), Path("backup/earlier-1").exists()) == (weights_files("alone"), False)


def test_overwrite_does_not_delete_the_weights_that_the_run_starts_from():
    train(map=True)
    best = Path("backup/tiny_best.weights")
    before = best.read_bytes()
    train(best, clear=True, overwrite=True)
    assert best.read_bytes() == before


@pytest.mark.parametrize("way", [{"weights": LAST}, {"weights": FINAL}, {"resume": True}])
@pytest.mark.parametrize("overwrite", [False, True])
def test_a_finished_run_that_goes_further_is_copied_first(way, overwrite):
    train(map_every=2, set=["ema_alpha=.5"])
    earlier = contents()
    train(max_batches=9, map_every=2, overwrite=overwrite, **way)
    assert (seen(FINAL), metrics("iteration")) == (36, list(range(1, 10)))
    assert [contents(shelf) for shelf in Path("backup").glob("earlier-*")] == (
        [] if overwrite else [earlier]
    )


def test_an_older_checkpoint_copied_over_the_last_does_not_cost_the_later_ones():
    append("shapes.data", "saveweights=2\n")
    train()
    earlier = weights_files()
    shutil.copy("backup/tiny_2.weights", LAST)
    train(LAST, learning_rate=0.002)
    kept = weights_files("backup/earlier-1")
    for name in "tiny_4.weights", "tiny_6.weights", "tiny_final.weights":
        assert kept[name] == earlier[name] != weights_files()[name]


def test_resuming_makes_no_copy_but_of_metrics_that_a_person_has_changed():
    with interrupted_in(2):
        train()
    append("backup/metrics.csv", "3,0.5")  # as a kill leaves it
    with interrupted_in(4):
        train(resume=True)
    assert not Path("backup/earlier-1").exists()
    edited = Path("backup/metrics.csv").read_bytes().replace(b",", b";")
    Path("backup/metrics.csv").write_bytes(edited)
    train(resume=True)
    assert contents("backup/earlier-1") == {"metrics.csv": edited}


def test_resuming_a_finished_run_leaves_its_weights_files_as_they_are():
    train()
    changed = FINAL.read_bytes()[:-4] + bytes(4)
    FINAL.write_bytes(changed)
    train(resume=True)
    assert FINAL.read_bytes() == changed


def test_resume_does_not_pass_over_an_older_checkpoint_that_is_named():
    append("shapes.data", "saveweights=2\n")
    with interrupted_in(5):
        train()
    with pytest.raises(nd.DarknetError, match="not from these weights"):
        train("backup/tiny_2.weights", resume=True)


def test_darknets_charts_replace_only_their_own_kind(capsys):
    Path("chart.png").write_bytes(b"mine")
    for flags in [], ["--seed", 1, "--out", "second"]:
        status, _, err = run_nd(capsys, "detector", *TRAIN, *flags)
        assert (status, "chart_tiny.png" in err) == (0, False)
    assert Path("chart.png").read_bytes() == b"mine"
    assert Path("chart_tiny.png").read_bytes() == Path("second/chart.png").read_bytes()

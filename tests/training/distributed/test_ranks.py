"""Runs that ranks share, under a real mpiexec."""

import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support.command import run_nd
from support.runs import (
    CFG,
    FINAL,
    LAST,
    ND,
    TRAIN,
    append,
    figures,
    make_project,
    metrics,
    train,
    weights_files,
)

import numba_darknet as nd
from numba_darknet.training.distributed import launching

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the test extra has MPI on Linux")
CLASSIFIER = """[net]
width=4\nheight=4\nchannels=3\nbatch=8\nsubdivisions=2\nmax_batches=9\nlearning_rate=0.3
[conv]\nfilters=3\nsize=1\nactivation=linear
[avgpool]
[softmax]
"""
RNN = """[net]
inputs=128\nbatch=8\nsubdivisions=2\ntime_steps=3\nmax_batches=5\nlearning_rate=0.1
[rnn]\noutput=8\nbatch_normalize=1\nactivation=leaky
[connected]\noutput=128\nactivation=linear
[softmax]
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    make_project(tmp_path, monkeypatch)


def mpiexec(count, *arguments, program=ND):
    launcher = launching.train_command(count, [], {})[:3]
    return [*launcher, *program, *map(str, arguments)]


@contextmanager
def started(command):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as job:
        try:
            yield job
        finally:
            job.kill()


def finish(command):
    with started(command) as job:
        out, err = job.communicate(timeout=300)
    return job.returncode, out, err


def wait_for_iteration(job, number):
    assert any(line.startswith(f" {number}:") for line in job.stdout), job.stderr.read()


def assert_same_to_rounding(score=None):
    ours, theirs = weights_files(), weights_files("alone")
    assert set(ours) == set(theirs)
    for name in ours:
        assert ours[name][:20] == theirs[name][:20]
        shared, alone = (np.frombuffer(files[name], "<f4", offset=20) for files in (ours, theirs))
        np.testing.assert_allclose(shared, alone, rtol=2e-5, atol=2e-6)
    for column in filter(None, ("iteration", "loss", score)):
        shared, alone = (np.array(metrics(column, run), float) for run in ("backup", "alone"))
        np.testing.assert_allclose(shared, alone, rtol=1e-4)


@pytest.mark.parametrize(
    ("count", "flags"),
    [
        (2, "--subdivisions 4 --batch 8 --max-batches 12 --set mosaic=1 --set ema_alpha=.5"),
        (3, "--subdivisions 4 --set 0.dont_update=3 --set yolo.random=1 --set resize_step=8"),
    ],
)
def test_ranks_end_with_the_weights_of_one_process(capsys, count, flags):
    last = "[convolutional]\nfilters=8\nsize=1"
    Path("tiny.cfg").write_text(CFG.replace(last, f"[dropout]\nprobability=.3\n{last}"))
    command = *TRAIN, *flags.split(), "--map-every", 3, "--set", "angle=5"
    assert run_nd(capsys, *command, "--out", "alone").status == 0
    status, out, err = finish(mpiexec(count, *command))
    assert status == 0, err
    assert_same_to_rounding()
    # A rounding error can tip a box over the NMS threshold, so a score is held to its weights.
    scores, alone = (np.array(metrics("map", run), float) for run in ("backup", "alone"))
    assert np.array_equal(np.isnan(scores), np.isnan(alone))
    assert scores[-1] == pytest.approx(nd.evaluate("shapes.data", "tiny.cfg", FINAL).map)
    assert (out.count(" 1: "), out.count("Trained to"), err.count("Warning")) == (1, 1, 1)


def test_validation_is_shared_and_gives_the_score_of_one_process():
    train(out="start", max_batches=200, learning_rate=0.004)
    start = "start/tiny_final.weights"
    flags = "--max-batches", 201, "--subdivisions", 2, "--map"
    assert finish(mpiexec(2, *TRAIN, start, *flags))[0] == 0
    expected = nd.evaluate("shapes.data", "tiny.cfg", FINAL).map
    assert metrics("map") == [pytest.approx(expected)]
    assert expected > 0


def test_a_classifier_is_shared(capsys, rng):
    Path("a.cfg").write_text(CLASSIFIER)
    for name in "abc":
        Path("data", name).mkdir(parents=True)
        Image.fromarray(rng.integers(0, 256, (5, 5, 3), np.uint8)).save(f"data/{name}/1.png")
    Path("a.data").write_text("train=data\nvalid=data\n")
    command = "train", "a.data", "a.cfg", "--map-every", 3
    assert run_nd(capsys, *command, "--out", "alone").status == 0
    assert finish(mpiexec(2, *command))[0] == 0
    assert_same_to_rounding("top1")


def test_an_rnn_is_shared_with_statistics_that_move_at_every_time_step(capsys):
    Path("a.cfg").write_text(RNN)
    command = "rnn", "train", "a.cfg", "--file", "tiny.cfg", "--valid", "a.cfg"
    assert run_nd(capsys, *command, "--out", "alone").status == 0
    assert finish(mpiexec(2, *command))[0] == 0
    assert_same_to_rounding("valid_loss")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (TRAIN, 2, "--subdivisions 2"),
        ((*TRAIN, "--subdivisions", 2, "--out", "tiny.cfg"), 2, "cannot create this folder"),
        ((*TRAIN, "--subdivisions", 2, "--learning-rate", 1e30), 1, "first at fault is layer"),
        (("rnn", "train", "lstm.cfg", "--file", "tiny.cfg"), 2, "carries its state"),
    ],
)
def test_an_error_is_told_once_and_ends_all_ranks(arguments, status, message):
    Path("lstm.cfg").write_text(RNN.replace("[rnn]", "[lstm]").replace("activation=leaky", ""))
    found, _, err = finish(mpiexec(2, *arguments))
    assert (found, err.count(message), "Traceback" in err) == (status, 1, False), err


def test_ranks_that_read_different_data_are_refused():
    Path("other.data").write_text("train=shapes-valid.txt\n")
    flags = "tiny.cfg", "--subdivisions", "2"
    second = ":", "-n", "1", *ND, "train", "other.data", *flags
    status, _, err = finish(mpiexec(1, "train", "shapes.data", *flags, *second))
    assert (status, "rank 1 differs from rank 0 in its training data" in err) == (2, True)


@pytest.mark.parametrize("stop", ["Ctrl-C", "SIGTERM", "a rank is killed"])
def test_a_job_that_is_stopped_resumes_exactly(stop):
    append("shapes.data", "savelast=7\n")
    flags = "--subdivisions", 2, "--threads", 1
    telling = *ND[:2], f"import os; os.write(1, b'pid %d\\n' % os.getpid()); {ND[2]}"
    with started(mpiexec(2, *TRAIN, *flags, "--max-batches", 10**6, program=telling)) as job:
        pids = [int(job.stdout.readline().split()[1]) for _ in range(2)]
        wait_for_iteration(job, 10)
        if stop == "a rank is killed":
            os.kill(pids[1], signal.SIGKILL)
        else:
            job.send_signal(signal.SIGINT if stop == "Ctrl-C" else signal.SIGTERM)
        out, err = job.communicate(timeout=60)
    assert job.returncode != 0
    if stop != "a rank is killed":
        assert (job.returncode, err.count("add --resume")) == (130, 1), out + err
        assert int.from_bytes(LAST.read_bytes()[12:20], "little") == 4 * len(figures())
    flags += "--max-batches", len(figures()) + 5
    assert finish(mpiexec(2, *TRAIN, *flags, "--resume"))[0] == 0
    assert finish(mpiexec(2, *TRAIN, *flags, "--out", "straight"))[0] == 0
    assert (weights_files(), figures()) == (weights_files("straight"), figures("straight"))


def test_a_fault_that_one_rank_meets_while_training_ends_the_job():
    failing = (
        "import os; from numba_darknet.training.engine import Engine\n"
        "if os.environ['PMI_RANK'] == '1': Engine.step = lambda *_: 1 / 0\n"
    )
    command = mpiexec(2, *TRAIN, "--subdivisions", 2, program=(*ND[:2], failing + ND[2]))
    status, _, err = finish(command)
    assert (status != 0, "ZeroDivisionError" in err) == (True, True)
    assert train(resume=True).iterations == 6


def test_gpus_starts_a_rank_for_each_with_all_the_flags(monkeypatch, pytestconfig):
    if pytestconfig.getoption("--vectors"):
        pytest.skip("the ranks use the host's own vectors, whose rounding orders tied boxes anew")
    real = launching.run_to_the_end

    def on_the_cpu(command):
        assert command[1:3] == ["-n", "2"]
        return real([word.replace("--gpus=3,5", "--cpu") for word in command])

    monkeypatch.setattr(launching, "run_to_the_end", on_the_cpu)
    options = {"seed": 4, "subdivisions": 2, "map_every": 2, "max_boxes": 9}
    options["set"] = {"yolo.anchors": (9, 7), "flip": False}
    alone, shared = train(out="alone", **options), train(gpus=[3, 5], **options)
    assert_same_to_rounding("map")
    assert (shared.weights, shared.iterations) == (FINAL, 6)
    assert (shared.loss, shared.map) == pytest.approx((alone.loss, alone.map), rel=1e-4)


def test_gpus_that_are_not_there_are_one_error():
    status, _, err = finish([*ND, *TRAIN, "--subdivisions", "2", "--gpus", "998,999"])
    assert (status, len(re.findall("^Error: .*device", err, re.MULTILINE))) == (2, 1), err


def test_mpi_is_loaded_only_under_a_launcher():
    program = "import sys, numba_darknet as nd; nd.train('shapes.data', 'tiny.cfg')"
    status, out, _ = finish([*ND[:2], f"{program}; print('mpi4py' in sys.modules)"])
    assert (status, out) == (0, "False\n")

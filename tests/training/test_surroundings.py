"""A run outlives its terminal, and its launcher cannot set several loose in one folder."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support.command import run_nd
from support.runs import FINAL, LAST, ND, TRAIN, before_step, make_project, metrics, seen, train

import numba_darknet as nd
from numba_darknet.data.loader import Loader
from numba_darknet.training.distributed import launching, ranks

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="SIGHUP, /dev/full and mpiexec")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    make_project(tmp_path, monkeypatch)
    previous = signal.signal(signal.SIGHUP, signal.SIG_DFL)
    yield
    signal.signal(signal.SIGHUP, previous)


def hang_up_in(monkeypatch, iteration):
    before_step(monkeypatch, iteration, lambda _: signal.raise_signal(signal.SIGHUP))


def test_a_hang_up_saves_the_run(monkeypatch):
    hang_up_in(monkeypatch, 3)
    with pytest.raises(KeyboardInterrupt):
        train()
    assert (seen(LAST), signal.getsignal(signal.SIGHUP)) == (12, signal.SIG_DFL)


def test_a_hang_up_that_is_ignored_or_handled_stops_nothing(monkeypatch):
    hang_up_in(monkeypatch, 3)
    calls = []
    for out, handler in ("nohup", signal.SIG_IGN), ("server", lambda *_: calls.append(1)):
        signal.signal(signal.SIGHUP, handler)
        assert train(out=out).iterations == 6
    assert calls == [1]


def test_a_run_whose_reader_has_left_and_whose_errors_meet_a_full_disk_is_finished():
    reader, writer = os.pipe()
    os.close(reader)
    with Path("/dev/full").open("w") as full, os.fdopen(writer, "w") as pipe:
        done = subprocess.run([*ND, *TRAIN, "--set=angle=5"], stdout=pipe, stderr=full)
    assert (done.returncode, seen(FINAL)) == (0, 24)


def test_a_picture_that_goes_missing_costs_no_iteration(monkeypatch):
    straight, real = train(out="straight").weights.read_bytes(), Loader.batch

    def batch(self, iteration):
        if iteration == 5:
            raise nd.DarknetError("a.jpg: no such file.")
        return real(self, iteration)

    with monkeypatch.context() as patch:
        patch.setattr(Loader, "batch", batch)
        with pytest.raises(nd.DarknetError, match=r"(?s)a\.jpg.*saved at iteration 4.*--resume"):
            train()
    steps = []
    before_step(monkeypatch, 4, steps.append)
    assert (train(resume=True).weights.read_bytes(), steps) == (straight, [])


def test_the_ranks_of_gpus_outlive_their_reader_and_save_on_a_hang_up():
    flags = {"subdivisions": 2, "threads": 1, "max_batches": 10**6}
    command = launching.train_command(2, TRAIN[1:], flags)
    program = f"from {launching.__name__} import *; exit(run_to_the_end({command!r}))"
    with subprocess.Popen([*ND[:2], program], stdout=subprocess.PIPE) as parent:
        try:
            assert b"avg loss" in parent.stdout.readline()
            parent.stdout.close()
            while len(metrics("iteration")) < 50:
                with pytest.raises(subprocess.TimeoutExpired):
                    parent.wait(0.1)
        finally:
            parent.send_signal(signal.SIGHUP)
    assert seen(LAST) == 4 * len(metrics("iteration")) >= 200


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"SLURM_STEP_NUM_TASKS": "2", "SLURM_NTASKS": "2"}, "srun: 2 processes.*--mpi=pmix"),
        ({"WORLD_SIZE": "3", "RANK": "0"}, "torchrun: 3 processes.*WORLD_SIZE=1"),
    ],
)
def test_tasks_that_cannot_find_each_other_are_refused(variables, message):
    done = subprocess.run([*ND, *TRAIN], env=os.environ | variables, capture_output=True, text=True)
    assert (done.returncode, Path("backup").exists()) == (2, False)
    assert re.search(message, done.stderr, re.DOTALL)


@pytest.mark.parametrize(
    "variables",
    [
        {"SLURM_NTASKS": "8", "SLURM_PROCID": "0"},  # a batch script
        {"SLURM_NTASKS": "8", "SLURM_STEP_NUM_TASKS": "1"},
        {"WORLD_SIZE": "8"},
    ],
)
def test_one_process_in_a_reservation_is_alone_and_may_start_ranks(variables, monkeypatch):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert (ranks.world.__wrapped__().size, ranks.is_launched()) == (1, False)


@pytest.mark.parametrize("words", [TRAIN, ("detector", *TRAIN)])
def test_the_log_shows_the_rates_of_the_warm_up(capsys, words):
    out = run_nd(capsys, *words, "--burn-in", 1000).out
    rates = [float(rate) for rate in re.findall(r" ([\d.]+) rate", out)]
    expected = [0.001 * (n / 1000) ** 4 for n in range(1, 7)]
    assert rates == pytest.approx(expected, rel=0.01, abs=0)

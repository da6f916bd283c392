"""The scripts run on a tiny project, against clocks that count work, so that answers are known."""

import mmap
import subprocess
import sys
import threading
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from support.runs import before_step, make_project

from numba_darknet.data import pictures
from numba_darknet.data.augment import Augmenter
from numba_darknet.training.engine import Engine

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="they need /proc and mpiexec"),
    pytest.mark.filterwarnings("ignore:.*valid is not set"),
]
PATHS = [Path("shapes.data"), Path("tiny.cfg")]
PICTURES, BATCH = 6, 4


@pytest.fixture
def work(tmp_path, monkeypatch):
    """Counts the decoded pictures, the loaded rows and the steps of runs on the tiny project."""
    make_project(tmp_path, monkeypatch)
    counts, lock = Counter(), threading.Lock()

    def count(owner, name):
        real = getattr(owner, name)

        def counted(*arguments):
            with lock:
                counts[name] += 1
            return real(*arguments)

        monkeypatch.setattr(owner, name, counted)

    for owner, name in (pictures, "read_picture"), (Augmenter, "fill"), (Engine, "step"):
        count(owner, name)
    return counts


def test_scaling_gives_the_median_after_the_warm_up_of_that_many_ranks(work, monkeypatch):
    import scaling

    commands, real_read = [], scaling.read_records

    def run(command, **options):
        commands.append(command)
        return subprocess.run(command, **options)

    def read_records(path):
        return [row._replace(seconds=row.iteration**2) for row in real_read(path)]

    monkeypatch.setattr(scaling, "subprocess", SimpleNamespace(run=run))
    monkeypatch.setattr(scaling, "read_records", read_records)
    assert scaling.seconds_per_iteration(2, PATHS, iterations=3, parts=2) == 5**2
    assert [command[1:3] for command in commands] == [["-n", "2"]]


@pytest.mark.parametrize("cached", [True, False])
def test_the_loaders_share_is_its_time_over_all_time(cached, work, monkeypatch):
    import training_costs

    clock = SimpleNamespace(
        perf_counter=lambda: 0,
        thread_time=lambda: work["fill"],
        process_time=lambda: work["fill"] + 3 * BATCH * work["step"],
    )
    monkeypatch.setattr(training_costs, "time", clock)
    # The loader is up to a batch ahead at either end of the 40 iterations.
    assert training_costs.loading_share(PATHS, 40, cached) == pytest.approx(1 / 4, abs=0.015)
    assert work["read_picture"] == PICTURES + (0 if cached else work["fill"])


def test_start_up_covers_decoding_every_copy_and_no_step(work, monkeypatch):
    import training_costs

    def now():
        return 7 + work["read_picture"] + 1000 * work["step"]

    clock = SimpleNamespace(perf_counter=now, process_time=now)
    monkeypatch.setattr(training_costs, "time", clock)
    assert training_costs.start_up_seconds(PATHS, copies=3) == 3 * PICTURES


def test_the_meter_sees_a_leak_in_the_iteration_that_has_it(work, monkeypatch):
    import training_costs

    leaked = mmap.mmap(-1, 100_000_000)  # the heap may have that much room from earlier tests
    before_step(monkeypatch, 4, lambda _: np.frombuffer(leaked, np.uint8).fill(1))
    training_costs.run(meter := training_costs.Meter(), *PATHS)
    assert meter.megabytes[3] - meter.megabytes[2] == pytest.approx(100, abs=10)


@pytest.mark.slow
def test_memory_is_flat_over_2000_iterations_at_changing_sizes_with_validation():
    import training_costs

    megabytes = training_costs.memory_over(2000)
    assert len(megabytes) == 2000
    assert max(megabytes[-200:]) - max(megabytes[200:400]) < 5

import multiprocessing
import os
import subprocess
import sys
import threading
from contextlib import contextmanager

import numpy as np
import pytest
from support.conformance import ROOT

import numba_darknet as nd
from numba_darknet.system.forking import no_fork

pytestmark = [
    pytest.mark.skipif(not hasattr(os, "fork"), reason="this system has no fork"),
    pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning"),
]
FILES = [ROOT / "heads" / "yolo_two_heads" / name for name in ("net.cfg", "start.weights")]
PICTURE = np.random.default_rng(0).integers(0, 256, (50, 70, 3), np.uint8)


def holds_in_a_child(claim):
    child = multiprocessing.get_context("fork").Process(target=lambda: sys.exit(not claim()))
    child.start()
    child.join(60)
    child.kill()
    return child.exitcode == 0


@contextmanager
def repeating(work, threads=2):
    stop = threading.Event()

    def repeat():
        while not stop.is_set():
            work()

    others = [threading.Thread(target=repeat, daemon=True) for _ in range(threads)]
    for thread in others:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in others:
            thread.join()


def test_a_child_never_sees_half_a_turn():
    turn, state = threading.Lock(), []

    def work():
        with no_fork, turn:
            state.append("half")
            threading.Event().wait(0.005)
            with no_fork:  # those inside may nest while a fork waits
                state.clear()

    def is_whole():
        with no_fork, turn:
            return not state

    with repeating(work):
        assert all(holds_in_a_child(is_whole) for _ in range(5))


def test_a_thread_does_not_wait_for_itself():
    with no_fork:
        assert holds_in_a_child(lambda: True)


def test_a_child_can_use_a_network_that_other_threads_were_running():
    net = nd.load(*FILES, threads=2, size=(256, 256), device="cpu")
    expected = net.detect([PICTURE] * 2, thresh=0.4)
    assert expected[0]
    with repeating(lambda: net.detect([PICTURE] * 2, thresh=1)):
        for _ in range(8):
            assert holds_in_a_child(lambda: net.detect([PICTURE] * 2, thresh=0.4) == expected)


def test_a_child_can_use_a_trainer_that_other_threads_were_running():
    trainer = nd.Trainer(*FILES, threads=2, device="cpu", overrides={"learning_rate": 1e-6})

    def step():
        return np.isfinite(trainer.step(np.zeros((2, 3, 24, 32)), [[], []]))

    with repeating(step):
        assert all(holds_in_a_child(step) for _ in range(8))


FORK_WHILE_LOADING = """
import multiprocessing, sys, threading, time
import numpy as np
import numba_darknet as nd

def brightness(value):
    net = nd.load(sys.argv[1], device="cpu")
    return net.forward(np.full((1, *net.input_shape), value))[0].item()

threading.Thread(target=lambda: nd.load(sys.argv[2], device="cpu")).start()
while sys.argv[3] not in sys.modules:
    time.sleep(0.001)
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map_async(brightness, [1, 2]).get(100))
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "moment", ["numba_darknet.inference.network", "numba", "numba.np.arraymath"]
)
def test_a_pool_works_if_forked_while_another_thread_imports_or_compiles(tmp_path, moment):
    head = "[net]\nwidth=2\nheight=2\nchannels=1\n"
    (tmp_path / "a.cfg").write_text(f"{head}[avgpool]\n")
    (tmp_path / "b.cfg").write_text(f"{head}[upsample]\n")
    done = subprocess.run(
        [sys.executable, "-c", FORK_WHILE_LOADING, tmp_path / "a.cfg", tmp_path / "b.cfg", moment],
        env={**os.environ, "ND_CACHE_DIR": str(tmp_path / "empty cache")},
        capture_output=True,
        text=True,
        timeout=200,
    )
    assert done.stdout == "[1.0, 2.0]\n", done.stderr
    assert "Exception" not in done.stderr

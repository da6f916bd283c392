"""A step happens whole or not at all, and learns from all of its truth."""

import random
import signal
import time
from pathlib import Path

import numpy as np
import pytest
from support.runs import CFG
from support.small_nets import LINEAR_LOCAL, SmallNet

import numba_darknet as nd
from numba_darknet.kernels.update import ROW
from numba_darknet.training.engine import Engine

BOX = [0, 0.5, 0.5, 0.25, 0.25]
LSTM = """[net]\ninputs=5\nbatch=4\nsubdivisions=2\ntime_steps=2\nlearning_rate=0.01
[lstm]\noutput=6\nbatch_normalize=1
[connected]\noutput=3\nactivation=linear
[cost]
"""
KINDS = {
    "detector": (CFG, {"subdivisions": 2}),
    "adam": (CFG, {"adam": 1, "ema_alpha": 0.5}),
    "piled gradients": (CFG, {"0.dont_update": 2}),
    "lstm": (LSTM, {}),
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def trainer_of(kind="detector", threads=1, **overrides):
    text, keys = KINDS[kind]
    Path("net.cfg").write_text(text)
    return nd.Trainer("net.cfg", device="cpu", threads=threads, overrides=keys | overrides)


def batch_of(kind="detector", seed=0):
    rng = np.random.default_rng(seed)
    if kind == "lstm":
        return rng.random((8, 5), np.float32), rng.random((8, 3), np.float32)
    return rng.random((4, 3, 32, 32), np.float32), [[BOX]] * 4


def saved(trainer):
    trainer.save("saved.weights")
    return Path("saved.weights").read_bytes()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_step_that_is_not_finite_raises_and_leaves_no_trace(kind, value):
    disturbed, calm = trainer_of(kind), trainer_of(kind)
    for seed in range(4):
        x, truth = batch_of(kind, seed)
        spoilt = x.copy()
        spoilt[-1].flat[0] = value
        with pytest.raises(nd.DarknetError, match=r"(?s)no update.*layer 0.*x holds NaN"):
            disturbed.step(spoilt, truth)
        assert (disturbed.iteration, saved(disturbed)) == (seed, saved(calm))
        assert disturbed.step(x, truth) == calm.step(x, truth)
    assert saved(disturbed) == saved(calm)


def test_a_gradient_that_overflows_is_refused_though_the_loss_is_finite(tmp_path):
    net = SmallNet(tmp_path, (1, 1, 1), "[conv]\nactivation=linear\n[cost]\n")
    net.arrays[0, "weights"][...] = 1e-30
    trainer = net.trainer()
    with pytest.raises(nd.DarknetError, match=r"gradient overflowed.*layer 0.*its weights"):
        trainer.step([[[[1e38]]]], [[0]])
    assert not any(change.any() for change in net.changes(trainer).values())


def test_nan_in_the_padding_between_gradients_changes_nothing():
    Path("net.cfg").write_text(CFG)
    engine, clean = Engine("net.cfg", device="cpu"), Engine("net.cfg", device="cpu")
    first = engine.plan.optimiser.blocks["gradients"] + engine.model.offsets[0, "biases"]
    engine.memory.write(first + (ROW - 1), np.array([np.nan], np.float32))
    assert engine.step(*batch_of()) == clean.step(*batch_of())
    assert saved(engine) == saved(clean)


def test_weights_that_overflowed_in_an_update_do_not_replace_good_ones():
    trainer = trainer_of(learning_rate=3e38)
    good = saved(trainer)
    trainer.step(*batch_of())
    with pytest.raises(nd.DarknetError, match=r"saved\.weights was not written.*layer 0"):
        trainer.save("saved.weights")
    assert Path("saved.weights").read_bytes() == good


@pytest.mark.parametrize(
    ("box", "message"),
    [
        ([3, 0.5, 0.5, 0.2, 0.2], "class 3 is not one of 0 to 2"),
        ([-1, 0.5, 0.5, 0.2, 0.2], "class -1"),
        ([0.5, 0.5, 0.2, 0.2, 1], "class 0.5 .*\n.*class first"),
        ([0, 16, 16, 8, 8], "pixel coordinates"),
        ([0, 0.5, 0.5, 8, 8], "pixel coordinates"),
        ([0, 0.5, 0.5, -0.2, 0.2], "negative"),
        ([0, 1.2, 0.5, 0.2, 0.2], "outside the picture"),
        ([0, 0.5, -0.3, 0.2, 0.2], "outside the picture"),
        ([0, 0.5, 0.5, np.inf, 0.2], "NaN or infinity"),
    ],
)
def test_a_box_that_cannot_be_learnt_is_named_and_changes_nothing(box, message):
    trainer, (x, truth) = trainer_of(), batch_of()
    with pytest.raises(nd.DarknetError, match=rf"truth\[3\]\[1\]: .*{message}"):
        trainer.step(x, [[], [BOX], [], [BOX, box]])
    assert trainer.step(x, truth) == trainer_of().step(x, truth)


def test_flat_truth_must_be_finite():
    x, truth = batch_of("lstm")
    truth[5, 1] = np.nan
    with pytest.raises(nd.DarknetError, match="truth: it holds NaN"):
        trainer_of("lstm").step(x, truth)


@pytest.mark.filterwarnings("error")
def test_rows_of_zeros_pad_in_silence_and_a_box_without_area_gets_a_warning():
    x, truth = batch_of()
    loss = trainer_of().step(x, truth)
    assert trainer_of().step(x, [[BOX, [0] * 5]] * 4) == loss
    with pytest.warns(nd.DarknetWarning, match="zero width"):
        assert trainer_of().step(x, [[BOX, [1, 0.2, 0.2, 0, 0.1]]] * 4) == loss


@pytest.mark.parametrize(("kind", "entries"), [("yolo", 6), ("region", 6), ("Gaussian_yolo", 10)])
def test_without_max_every_box_is_learnt_however_many_come(kind, entries, tmp_path):
    side, head = 24, f"[{kind}]\nclasses=1\nanchors=1,1\n"
    cells = (np.indices((side, side)).reshape(2, -1)[::-1].T + 0.5) / side
    boxes = np.column_stack([np.zeros(len(cells)), cells, np.full_like(cells, 1 / side)])

    def taught_as_objects(keys, *counts):
        net = SmallNet(tmp_path, (1, side, side), LINEAR_LOCAL.format(entries) + head + keys)
        net.model.seen = 10**6
        trainer, before = net.trainer(overrides={"learning_rate": 1e-3}), 0
        for count in counts:
            trainer.step(np.zeros((1, 1, side, side)), [boxes[:count]])
            objectness = net.changes(trainer)[0, "biases"].reshape(entries, -1)[-2]
            yield int((objectness > before).sum())
            before = objectness

    assert list(taught_as_objects("", 3, side * side, 40)) == [3, side * side, 40]
    assert list(taught_as_objects("max=50\n", side * side)) == [50]


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="it needs a timer's signal")
@pytest.mark.parametrize(("kind", "threads"), [("detector", 2), ("lstm", 1)])
def test_after_each_of_1500_interruptions_a_step_was_made_whole_or_not_at_all(kind, threads):
    keys = {"learning_rate": 1e-5, "0.dont_update": 200}
    disturbed, calm = (trainer_of(kind, threads, **keys) for _ in range(2))
    batch, moments, seconds = batch_of(kind), random.Random(0), np.inf
    for trainer in [disturbed, calm] * 5:
        start = time.perf_counter()
        trainer.step(*batch)
        seconds = min(seconds, time.perf_counter() - start)
    interruptions, is_armed = 0, False

    def interrupt(*_):
        if is_armed:  # a signal that another thread took can arrive after its timer is cancelled
            raise KeyboardInterrupt

    previous = signal.signal(signal.SIGALRM, interrupt)
    try:
        while interruptions < 1500:
            try:
                is_armed = True
                signal.setitimer(signal.ITIMER_REAL, moments.uniform(1e-6, 1.2 * seconds))
                disturbed.step(*batch)
                is_armed = False
            except KeyboardInterrupt:
                interruptions, is_armed = interruptions + 1, False
            signal.setitimer(signal.ITIMER_REAL, 0)
            if disturbed.iteration > calm.iteration:
                calm.step(*batch)
            assert disturbed.step(*batch) == calm.step(*batch)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert saved(disturbed) == saved(calm)

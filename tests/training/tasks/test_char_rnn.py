"""Char-RNNs from end to end: `nd rnn train` and `nd rnn generate`."""

import csv
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import pytest
from support.command import run_nd

import numba_darknet as nd
from numba_darknet.data.streams import Streams
from numba_darknet.formats.weights import write_weights
from numba_darknet.inference.char_rnn import text_loss
from numba_darknet.model.stock import stock_cfg
from numba_darknet.training.engine import Engine

CFG = """[net]
inputs=128
batch=8
time_steps=8
max_batches=150
adam=1
learning_rate=0.02
[rnn]
output=16
hidden=16
activation=tanh
[connected]
output=128
activation=linear
[softmax]
"""
TRAIN = "rnn", "train", "a.cfg", "--file", "a.txt"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.cfg").write_text(CFG)
    Path("a.txt").write_text("abacad" * 50)  # what follows an "a" takes memory


def last_valid_loss():
    with Path("backup/metrics.csv").open() as file:
        return float(list(csv.DictReader(file))[-1]["valid_loss"])


def test_streams_read_on_wrap_round_and_jump_a_tenth_of_the_time():
    streams = Streams(np.arange(100, dtype=np.uint8), symbols=100, count=20, steps=7, seed=3)
    jumps, following = 0, streams.batch(1).truth[-20:].argmax(axis=1)
    for iteration in range(2, 52):
        batch, jumped = streams.batch(iteration), streams.jumped(iteration)
        x, truth = (rows.argmax(axis=1).reshape(7, 20) for rows in (batch.x, batch.truth))
        assert (x == (x[0] + np.arange(7)[:, None]) % 100).all()
        assert (truth == (x + 1) % 100).all()
        assert set(np.flatnonzero(x[0] != following)) <= set(jumped)
        jumps, following = jumps + (x[0] != following).sum(), truth[-1]
    assert 75 < jumps < 125


@pytest.mark.parametrize("subdivisions", [1, 2])
def test_a_pattern_is_learnt_and_continued(capsys, subdivisions):
    Path("b.txt").write_text("acadab" * 20)
    status, out, _ = run_nd(capsys, *TRAIN, "--valid=b.txt", f"--set=subdivisions={subdivisions}")
    assert (status, "validation loss" in out, "9600 bytes" in out) == (0, True, True)
    assert last_valid_loss() < 0.1
    flags = "--prompt", "abac", "--length", 14, "--temperature", 0
    outcome = run_nd(capsys, "rnn", "generate", "a.cfg", "backup/a_best.weights", *flags)
    assert outcome[:2] == (0, "abacad" * 3 + "\n")


def test_a_stream_that_jumps_forgets_its_past(capsys, monkeypatch):
    cleared = []
    monkeypatch.setattr(Engine, "reset_state", lambda _, stream: cleared.append(stream))
    assert run_nd(capsys, *TRAIN, "--max-batches", 20).status == 0
    streams = Streams(np.ones(300, np.uint8), 128, count=8, steps=8, seed=0)
    assert cleared == [stream for step in range(1, 21) for stream in streams.jumped(step)]


def test_sampling_follows_the_temperature_and_the_seed(capsys):
    Path("a.cfg").write_text(CFG[: CFG.index("[rnn]")] + CFG[CFG.index("[connected]") :])
    biases = np.full(128, -50, np.float32)
    biases[[ord("a"), ord("b")]] = np.log([3, 1])
    write_weights("a.weights", 0, [biases, np.zeros((128, 128), np.float32)])

    def text(temperature, seed):
        flags = "--temperature", temperature, "--seed", seed
        return run_nd(capsys, "rnn", "generate", "a.cfg", "a.weights", *flags).out

    assert text(1, 5) == text(1, 5) != text(1, 6)
    assert text(1, 5).count("a") == pytest.approx(750, abs=45)
    assert text(0.5, 5).count("a") == pytest.approx(900, abs=30)


def test_a_texts_loss_counts_each_byte_once(rng):
    text = rng.integers(1, 128, size=22, dtype=np.uint8)
    stepwise, total = nd.load("a.cfg", _overrides={"time_steps": 1}), 0
    for offset in range(21):
        if offset == 11:  # where the second stream starts
            stepwise.reset_state()
        (chances,) = stepwise.forward(np.eye(128, dtype=np.float32)[[text[offset]]])
        total -= np.log(chances[0, text[offset + 1]])
    assert text_loss(nd.load("a.cfg", batch=2), text) == pytest.approx(total / 21, rel=1e-5)


@pytest.mark.parametrize(
    ("text", "flags", "message"),
    [
        (b"", (), "too short"),
        (b"a\nb\0", (), "a.txt:2: a zero byte"),
        ("\n\né".encode(), (), "a.txt:3: byte 195 is beyond"),
        (b"abc", ("--set", "1.output=5"), "no [softmax] over 128"),
        (b"abc", ("--set", "inputs=300"), "takes one byte"),
        (b"abc", ("--set", "max_batches=0"), "max_batches is 0"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(capsys, text, flags, message):
    Path("a.txt").write_bytes(text)
    status, _, err = run_nd(capsys, *TRAIN, *flags)
    assert (status, message in err, Path("backup").exists()) == (2, True, False)


@pytest.mark.parametrize(
    ("flag", "message"),
    [("--seed=Once", "--prompt"), ("--temperature=-1", "from 0 up"), ("--prompt=é", "beyond")],
)
def test_bad_flags_of_generate_are_refused(capsys, flag, message):
    status, out, err = run_nd(capsys, "rnn", "generate", "a.cfg", "a.weights", flag)
    assert (status, out, message in err) == (2, "", True)


def bigram_loss(train, valid):
    """With whichever additive smoothing suits the held-out text best."""
    counts = np.zeros((256, 256))
    np.add.at(counts, (train[:-1], train[1:]), 1)
    tables = (counts + extra for extra in (1, 0.1, 0.01, 0.001))
    chances = (table / table.sum(axis=1, keepdims=True) for table in tables)
    return min(-np.log(table[valid[:-1], valid[1:]]).mean() for table in chances)


@pytest.mark.slow
@pytest.mark.parametrize(
    "layer",
    ["[rnn]\nhidden=128\nactivation=tanh", "[gru]", "[lstm]"],
    ids=["rnn", "gru", "lstm"],
)
def test_each_recurrent_layer_beats_a_bigram_model_on_pythons_manual(capsys, layer):
    # Topics repeat each other, so a line is kept only once.
    lines = dict.fromkeys(line for name in sorted(topics) for line in topics[name].splitlines())
    text = np.frombuffer("\n".join(lines).encode(), np.uint8)
    train, valid = np.split(text, [len(text) * 9 // 10])
    train.tofile("a.txt")
    valid.tofile("b.txt")
    Path("a.cfg").write_text(stock_cfg("char-rnn").read_text().replace("\n[lstm]", f"\n{layer}"))
    flags = "--valid=b.txt", "--max-batches=400", "--set=0.output=128", "--set=time_steps=16"
    assert run_nd(capsys, *TRAIN, *flags).status == 0
    print(f"{last_valid_loss():.3f} against {bigram_loss(train, valid):.3f}")
    assert last_valid_loss() < bigram_loss(train, valid)

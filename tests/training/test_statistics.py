"""Every weights file has the batch-norm statistics of its own weights."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support.command import run_nd
from support.runs import CFG, FINAL, append, interrupted_in, make_project, train

import numba_darknet as nd
from numba_darknet.model.model import Model, read_graph

PLAIN = {"hue": 0, "flip": 0, "yolo.jitter": 0, "0.size": 1, "0.stride": 1, "0.pad": 0}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    make_project(tmp_path, monkeypatch)


def arrays_of(weights, cfg="tiny.cfg", overrides=None):
    return Model(read_graph(cfg, overrides), weights, training=False).arrays


@pytest.mark.parametrize("keys", [{"ema_alpha": 0.8}, {"subdivisions": 4, "yolo.random": 1}])
def test_each_file_has_the_mean_and_variance_that_its_weights_give(keys, rng):
    pixels = rng.integers(0, 256, (32, 32, 3), np.uint8)
    for path in Path("train").glob("*.jpg"):
        Image.fromarray(pixels).save(path, "PNG")
    append("shapes.data", "saveweights=2\n")

    def check_files():
        for path in (paths := list(Path("backup").glob("*.weights"))):
            arrays = arrays_of(path, overrides=PLAIN)
            sums = pixels.reshape(-1, 3) / 255 @ arrays[0, "weights"].reshape(8, 3).T
            assert arrays[0, "rolling_mean"] == pytest.approx(sums.mean(0), abs=1e-4), path
            assert arrays[0, "rolling_variance"] == pytest.approx(sums.var(0), rel=2e-3), path
        return {path.stem.removeprefix("tiny_") for path in paths}

    with interrupted_in(3):
        train(map_every=4, learning_rate=0.003, set=PLAIN | keys)
    assert check_files() >= {"2", "last"}
    train(resume=True)
    assert check_files() >= {
        "2",
        "4",
        "6",
        "last",
        "best",
        "final",
        *["ema"] * ("ema_alpha" in keys),
    }


def test_measuring_does_not_change_what_is_learnt():
    rarely = train(out="rarely", set=["ema_alpha=.5"]).weights.read_bytes()
    append("shapes.data", "savelast=1\n")
    assert train(set=["ema_alpha=.5"], map_every=2).weights.read_bytes() == rarely


def test_frozen_layers_keep_their_statistics():
    block = CFG[CFG.index("[convolutional]") : CFG.rindex("[convolutional]")]
    Path("tiny.cfg").write_text(CFG.replace(block, block + block))
    start = train(out="start").weights
    train(start, clear=True, seed=1, set=["1.stopbackward=1"])
    before, after = arrays_of(start), arrays_of(FINAL)
    for name in "rolling_mean", "rolling_variance":
        assert np.array_equal(before[0, name], after[0, name])
        assert not np.allclose(before[1, name], after[1, name])


def test_a_char_rnn_is_measured_too_and_keeps_its_recurrent_state(capsys):
    Path("a.cfg").write_text(
        "[net]\ninputs=128\nbatch=16\ntime_steps=4\nmax_batches=12\nlearning_rate=0.01\n"
        "[lstm]\noutput=4\nbatch_normalize=1\n[connected]\noutput=128\nactivation=linear\n[softmax]\n"
    )
    Path("text").write_text("ab" * 200)
    command = "rnn", "train", "a.cfg", "--file", "text"
    assert run_nd(capsys, *command).status == 0
    arrays = arrays_of("backup/a_final.weights", "a.cfg")
    a, b = arrays[0, "input_f.weights"].reshape(4, -1)[:, [97, 98]].T
    assert np.all(abs(arrays[0, "input_f.rolling_mean"] - (a + b) / 2) < 0.1 * abs(a - b))
    assert arrays[0, "input_f.rolling_variance"] == pytest.approx((a - b) ** 2 / 4, rel=0.15)

    assert run_nd(capsys, *command, "--out", "stopped", "--max-batches", 5).status == 0
    assert run_nd(capsys, *command, "--out", "stopped", "--max-batches=12", "--resume").status == 0
    assert (
        Path("stopped/a_final.weights").read_bytes() == Path("backup/a_final.weights").read_bytes()
    )


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::numba_darknet.errors.DarknetWarning")
def test_thirty_iterations_on_blood_cells_already_score(shared, capsys):
    model = shared / "models/yolo-fastest-1.1/yolo-fastest-1.1"
    start = "--model", f"{model}.cfg", "--weights", f"{model}.weights"
    assert run_nd(capsys, "new", shared / "datasets/bccd", *start, "--out", "cells").status == 0
    files = "cells/bccd.data", "cells/bccd.cfg"
    result = nd.train(*files, "cells/start.weights", max_batches=30, burn_in=3, map=True)
    assert result.map == nd.evaluate(*files, result.weights).map > 0.1

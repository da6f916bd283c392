import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.command import run_nd
from support.small_nets import SmallNet, normal

import numba_darknet as nd
from numba_darknet.plan.training import plan_training
from numba_darknet.targets.choice import open_target

KINDS = ["[rnn]\noutput=5\nhidden=9\nactivation=tanh\n", "[gru]\noutput=5\n", "[lstm]\noutput=5\n"]


@pytest.mark.parametrize("layer", KINDS)
def test_single_steps_give_what_a_sequence_gives(layer, tmp_path, rng):
    net, x = SmallNet(tmp_path, (3, 1, 1), layer, time_steps=4), normal(rng, 4, 2, 3)
    (whole,) = net.load(batch=2).forward(x.reshape(8, 3))
    single = net.load(batch=2, _overrides={"time_steps": 1})
    assert_allclose(np.concatenate([single.forward(rows)[0] for rows in x]), whole, atol=1e-6)


def test_another_number_of_rows_is_refused(tmp_path):
    net = SmallNet(tmp_path, (3, 1, 1), KINDS[1], time_steps=4).load(batch=2)
    with pytest.raises(nd.DarknetError, match="takes 8: batch=2 x time_steps=4"):
        net.forward(np.zeros((16, 3)))


def test_a_recurrent_detector_takes_pictures_as_steps_until_it_is_reset(tmp_path, rng):
    layers = "[crnn]\noutput=6\nhidden=4\npad=1\nactivation=tanh\n[yolo]\nclasses=1\n"
    net = SmallNet(tmp_path, (3, 4, 4), layers, time_steps=2).load()
    picture = rng.integers(0, 256, (4, 4, 3), np.uint8)

    def scores():
        return [found.confidence for found in net.detect(picture, thresh=0, nms=0)]

    (y,) = net.forward(np.stack([picture.transpose(2, 0, 1) / 255] * 2))
    first, second = -np.sort(-(y[:, 4] * y[:, 5]).reshape(2, -1))
    assert not np.allclose(first, second, atol=1e-4)
    assert_allclose([scores(), scores()], [first, second], atol=1e-6)
    net.reset_state()
    assert_allclose(scores(), first, atol=1e-6)


@pytest.mark.parametrize("layer", KINDS[1:])
def test_training_can_clear_the_state_of_one_stream(layer, tmp_path, rng):
    net = SmallNet(tmp_path, (3, 1, 1), layer + "[cost]\n", batch=2, time_steps=2, learning_rate=0)
    x, truth = normal(rng, 4, 3), np.zeros((4, 5))
    running, trainer = net.load(batch=2), net.trainer()
    fresh, carried = (np.square(running.forward(x)[0]).reshape(2, 2, 5) for _ in range(2))
    trainer.step(x, truth)
    trainer.reset_state(1)
    assert 4 * trainer.step(x, truth) == pytest.approx(
        carried[:, 0].sum() + fresh[:, 1].sum(), 1e-5
    )
    trainer.reset_state()
    assert 4 * trainer.step(x, truth) == pytest.approx(fresh.sum(), 1e-5)


def test_more_time_steps_need_no_more_copies_of_the_weights(tmp_path):
    def packings(steps):
        model = SmallNet(
            tmp_path, (3, 1, 1), KINDS[2] + "[cost]\n", batch=64, time_steps=steps
        ).model
        target = open_target("cpu", None, "fp32", None)
        return len(plan_training(model.graph, model.values, model.offsets, target).prepare)

    assert packings(20) == packings(2)


LSTM_OF_PJREDDIE = [f"{side}_{gate}" for side in ("state", "input") for gate in "ifog"]
GRU_SIDES = [[f"{side}_{gate}" for gate in "zrh"] for side in ("input", "state")]


@pytest.mark.parametrize(
    ("kind", "minor", "parts"),
    [
        ("lstm", 2, LSTM_OF_PJREDDIE),
        ("lstm", 1, LSTM_OF_PJREDDIE),
        ("gru", 2, GRU_SIDES[1] + GRU_SIDES[0]),
        ("gru", 1, GRU_SIDES[0] + GRU_SIDES[1]),  # both forks wrote this, up to 2017
    ],
)
def test_older_versions_have_the_gates_in_their_own_order(
    kind, minor, parts, tmp_path, rng, capsys
):
    net = SmallNet(tmp_path, (3, 1, 1), f"[{kind}]\noutput=5\nbatch_normalize=1\n", time_steps=4)
    for array in net.arrays.values():
        array[...] = rng.random(array.shape)
    names = "biases", "weights", "scales", "rolling_mean", "rolling_variance"
    values = b"".join(net.arrays[0, f"{part}.{name}"].tobytes() for part in parts for name in names)
    old, saved, cut = (tmp_path / f"{name}.weights" for name in ("old", "saved", "cut"))
    old.write_bytes(np.array([0, minor, 0, *[0] * minor], "<i4").tobytes() + values)
    nd.load(net.cfg, old).save(saved)
    assert run_nd(capsys, "partial", net.cfg, old, cut, 1).status == 0
    x = normal(rng, 4, 3)
    for weights in old, saved, cut:
        assert_allclose(nd.load(net.cfg, weights).forward(x), net.load().forward(x), atol=1e-6)

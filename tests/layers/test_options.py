"""Keys that no conformance case covers, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.small_nets import LINEAR_LOCAL, SmallNet, normal

import numba_darknet as nd
from numba_darknet.model.model import read_graph

POINT = "[convolutional]\nactivation=linear\nfilters={}\n"


def test_maxpool_depth_takes_and_rewards_the_largest_of_spaced_channels(tmp_path, rng):
    layers = LINEAR_LOCAL.format(7) + "[maxpool]\nmaxpool_depth=1\nout_channels=3\n[cost]\n"
    net, x = SmallNet(tmp_path, (1, 2, 3), layers), np.zeros((1, 1, 2, 3))
    values = net.arrays[0, "biases"][...] = normal(rng, 7, 2, 3)
    largest = np.array([values[k::3].max(axis=0) for k in range(3)])
    assert_allclose(net.load().forward(x)[0][0], largest)
    won = values == largest[np.arange(7) % 3]
    assert_allclose(net.step(x, np.zeros((1, 18)))[0, "biases"], -values * won)


@pytest.mark.parametrize("kind", ["per_feature", "per_channel"])
@pytest.mark.parametrize("normalisation", ["none", "relu", "softmax"])
def test_a_shortcut_weighs_its_operands_and_learns_by_darknets_slopes(
    kind, normalisation, tmp_path, rng
):
    keys = f"from=0\nweights_type={kind}\nweights_normalization={normalisation}\n"
    layers = POINT.format(5) * 2 + f"[shortcut]\n{keys}[cost]\n"
    net, x = SmallNet(tmp_path, (2, 3, 4), layers, batch=2), 0.1 * normal(rng, 2, 2, 3, 4)
    weights = net.arrays[2, "weights"]
    assert weights.shape == (2, 5 if kind == "per_channel" else 1)
    weights[...] = normal(rng, *weights.shape) + 0.5
    raised = {"relu": np.maximum(weights, 0.001), "softmax": np.exp(weights - weights.max(axis=0))}
    factors = weights
    if normalisation in raised:
        factors = raised[normalisation] / (raised[normalisation].sum(axis=0) + 1e-4)

    *operands, y = net.load(outputs=[1, 0, 2]).forward(x)
    assert_allclose(y, (factors[:, None, :, None, None] * operands).sum(axis=0), atol=1e-6)
    sums = (np.array(operands) * -y).sum(axis=(1, 3, 4))
    sums = sums if kind == "per_channel" else sums.sum(axis=1, keepdims=True)
    slope = {"none": 1, "relu": factors, "softmax": factors * (1 - factors)}[normalisation]
    change = net.step(x, np.zeros_like(y))[2, "weights"]
    assert_allclose(change, np.clip(sums * slope, -1, 1), atol=1e-5)


def test_alpha_scales_the_previous_layer_and_beta_the_source(tmp_path, rng):
    layers = POINT.format(3) + POINT.format(9) + "[shortcut]\nfrom=0\nalpha=0.5\nbeta=-2\n"
    net = SmallNet(tmp_path, (2, 3, 4), layers).load(outputs=[0, 1, 2])
    source, previous, y = net.forward(normal(rng, 1, 2, 3, 4))
    previous *= 0.5
    previous[:, :3] -= 2 * source
    assert_allclose(y, previous, atol=1e-6)


def test_a_spatial_softmax_works_on_each_pixel(tmp_path, rng):
    x = normal(rng, 2, 5, 3, 4)
    (y,) = SmallNet(tmp_path, (5, 3, 4), "[softmax]\nspatial=1\n").load(batch=2).forward(x)
    assert_allclose(y.reshape(x.shape), np.exp(x) / np.exp(x).sum(axis=1, keepdims=True), 1e-5)


@pytest.mark.parametrize(
    ("layer", "expected"),
    [
        ("[reorg]\nextra=2\n", lambda x: np.append(x, [0, 0])),
        ("[reorg]\nflatten=1\n", lambda x: x.transpose(1, 2, 0)),
        ("[reorg]\nflatten=1\n[reorg]\nflatten=1\nreverse=1\n", lambda x: x),
        ("[reorg]\nstride=2\n[reorg3d]\nstride=2\nreverse=1\n", lambda x: x),
        ("[silence]\n", lambda x: x),
        ("[contrastive]\nclasses=1\n", lambda x: x),
    ],
)
def test_values_move_as_in_darknet(layer, expected, tmp_path, rng):
    x = normal(rng, 2, 4, 2, 6)
    (y,) = SmallNet(tmp_path, (4, 2, 6), layer).load(batch=2).forward(x)
    assert_allclose(y.reshape(2, -1), [expected(image).ravel() for image in x])


@pytest.mark.parametrize(("keys", "first"), [("dont_update=2", 3), ("burnin_update=2", 4)])
def test_a_layer_can_wait_for_its_first_update(keys, first, tmp_path):
    layers = POINT.format(1) + f"{keys}\n[cost]\n"
    net = SmallNet(tmp_path, (1, 1, 1), layers, burn_in=2, learning_rate=0.1)
    trainer, biases = net.trainer(), []
    for _ in range(first):
        trainer.step([[0]], [[1]])
        biases.append(net.changes(trainer)[0, "biases"].item())
    assert biases == pytest.approx([0] * (first - 1) + [0.1 * first])  # the gradients piled up


def test_train_only_bn_refreshes_statistics_and_nothing_else(tmp_path, rng):
    normed = POINT.format(3) + "batch_normalize=1\n"
    layers = normed + normed + "train_only_bn=1\n" + POINT.format(1) + "[cost]\n"
    net = SmallNet(tmp_path, (2, 3, 3), layers, decay=0.1)
    for (layer, name), change in net.step(normal(rng, 1, 2, 3, 3), np.ones((1, 9))).items():
        if name != "rolling_mean":  # that of the second layer stays near 0
            assert change.any() == (layer == 2 or name == "rolling_variance"), (layer, name)


def test_clip_bounds_a_convolutions_weights_but_not_its_biases(tmp_path):
    net = SmallNet(tmp_path, (2, 1, 1), POINT.format(1) + "clip=0.25\n[cost]\n")
    net.arrays[0, "weights"][...] = 0
    changes = net.step([[0.1, -3]], [[2]])
    assert_allclose(changes[0, "weights"].ravel(), [0.2, -0.25])
    assert_allclose(changes[0, "biases"], 2)


def test_frozen_layers_start_with_variances_that_keep_a_fresh_network_finite(tmp_path, rng):
    layers = (POINT.format(3) + "batch_normalize=1\n") * 24 + "stopbackward=1\n[cost]\n"
    trainer = nd.Trainer(SmallNet(tmp_path, (2, 3, 3), layers).cfg, device="cpu")
    assert np.isfinite(trainer.step(normal(rng, 1, 2, 3, 3), np.ones((1, 27))))


def test_dot_is_accepted_with_a_warning(tmp_path):
    with pytest.warns(UserWarning, match=r"net.cfg:\d+: dot is deprecated and has no effect"):
        SmallNet(tmp_path, (1, 1, 1), POINT.format(1) + "dot=0.5\n")


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        (POINT.format(3) + POINT.format(3) + "share_index=0\n", "cannot use the weights of"),
        ("[maxpool]\n" + POINT.format(3) + "share_index=0\n", r"weights of the \[maxpool\]"),
        (POINT.format(3) + "share_index=0\n", "names no layer before it"),
        ("[crop]\ncrop_height=9\n", "cannot cut 1 x 9 out of 6 x 6 x 2"),
        ("[reorg]\nstride=2\n", "needs a multiple of 4 input channels"),
        ("[reorg3d]\nstride=4\n", "nearest that work: width=4 height=4, or width=8 height=8"),
        ("[local]\nsize=5\npad=1\n", "only for size=3"),
        ("[crnn]\nsize=3\n", "must keep the height and width"),
        ("[normalization]\nsize=5\n", "only 2 input channels"),
        ("[maxpool]\nmaxpool_depth=1\nout_channels=3\n", "cannot pool 2 channels into 3"),
        (POINT.format(3) + POINT.format(4) + "[sam]\nfrom=0\n", "cannot multiply layer 0"),
        ("[detection]\ncoords=4\nside=2\n", "needs 24 inputs"),
        ("[gru]\ntanh=1\n", "tanh changes results"),
        ("[conv_lstm]\n", "not a supported section"),
    ],
)
def test_what_cannot_work_is_refused_at_its_line(layers, message, tmp_path):
    with pytest.raises(nd.DarknetError, match=rf"(?s)net.cfg:\d+: .*{message}"):
        SmallNet(tmp_path, (2, 6, 6), layers)


def test_a_lenient_reading_warns_of_faults_that_leave_the_shapes_known(tmp_path):
    (tmp_path / "net.cfg").write_text(
        "[net]\nwidth=4\nheight=4\nchannels=6\npolicy=steps\nsteps=1,2\nscales=.1\n"
        "[yolo]\nclasses=1\nanchors=1,1\nmask=3\n[yolo]\nclasses=2\n"
    )
    with pytest.warns(UserWarning, match="net.cfg") as caught:
        graph = read_graph(tmp_path / "net.cfg", lenient=True)
    assert [node.shape for node in graph.nodes] == [(6, 4, 4)] * 2
    causes = "2 steps and 1 scales", "names anchor 3", "has classes=2", "needs 7 input channels"
    assert all(cause in str(one.message) for cause, one in zip(causes, caught, strict=True))

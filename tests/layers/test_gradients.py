"""Backward passes against differences of the forward pass, in settings that no case has."""

import numpy as np
import pytest
from support.small_nets import SmallNet, normal

CONV = "[convolutional]\nsize=3\npad=1\nactivation=tanh\nfilters={}\n"
TANH = "activation=tanh\n"


@pytest.mark.parametrize(
    "layers",
    [
        f"[local]\nfilters=3\nsize=3\nstride=2\npad=1\n{TANH}",
        f"[local]\nfilters=9\nsize=2\n{TANH}",
        f"[deconvolutional]\nfilters=3\nsize=2\nstride=3\n{TANH}",
        "[local_avgpool]\nsize=3\nstride_x=2\nstride_y=4\npadding=3\n",
        "[reorg3d]\nstride=2\nreverse=1\n",
        "[reorg]\nstride=2\nflatten=1\n",
        "[reorg]\nextra=3\n",
        "[sam]\nfrom=0\nactivation=swish\n",
        "[empty]\n[activation]\nactivation=mish\n",
        CONV.format(16) + "antialiasing=2\nstride=2\n",
        CONV.format(16) + CONV.format(16) + "share_index=-1\ndilation=2\n",
        CONV.format(5) + f"[shortcut]\nfrom=0,1\nweights_type=per_channel\n{TANH}",
        CONV.format(5) + "stride=2\n[shortcut]\nfrom=0\nweights_type=per_feature\n",
        CONV.format(16) + "[shortcut]\nfrom=0\nalpha=0.5\nbeta=-2\n",
        f"[rnn]\noutput=5\nhidden=11\nlogistic=2\nshortcut=1\n{TANH}",
        "[gru]\noutput=11\n",
        "[lstm]\noutput=11\n",
        f"[crnn]\noutput=8\nhidden=8\ngroups=8\npad=1\n{TANH}",
    ],
)
def test_an_update_follows_the_slope_of_the_cost(layers, tmp_path, rng):
    net = SmallNet(
        tmp_path, (2, 6, 4), CONV.format(16) + layers + "[cost]\n", batch=2, time_steps=3
    )
    x = normal(rng, 6, 2, 6, 4)
    (y,) = net.load(batch=2).forward(x)
    truth = y + 0.05 * normal(rng, *y.shape)  # small enough for the clamp of connected layers
    changes = net.step(x, truth)

    for key, array in net.arrays.items():
        size, start, costs = np.linalg.norm(changes[key]), array.copy(), []
        for step in -0.01, 0.01:
            array[...] = start + step * changes[key] / size
            costs.append(np.square(net.load(batch=2).forward(x)[0] - truth, dtype=float).sum() / 2)
        array[...] = start
        assert (costs[0] - costs[1]) / 0.02 == pytest.approx(size, rel=0.01), key

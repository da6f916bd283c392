import numpy as np
import pytest
from support.conformance import cases, check_case

import numba_darknet as nd
from numba_darknet.targets.cpu import chains
from numba_darknet.training.engine import Engine

NET = "[net]\nbatch={}\nwidth={}\nheight={}\nchannels=3\nlearning_rate=0.001\n"


def conv(filters, size=1, stride=1, more="pad=1"):
    keys = f"filters={filters}\nsize={size}\nstride={stride}\n{more}"
    return f"[conv]\n{keys}\nbatch_normalize=1\nactivation=leaky\n"


def random_cfg(rng):
    """Blocks that start and end with 8 channels."""
    blocks = [
        conv(24) + conv(24, 3, more="pad=1\ngroups=24") + conv(8) + "[shortcut]\nfrom=-4\n",
        conv(16) + conv(16, 3, 2, "pad=1\ngroups=16") + conv(8),
        conv(8) + "[dropout]\n[shortcut]\nfrom=-3\n",
        conv(8, 3) + "[route]\nlayers=-1,-2\n" + conv(8),
        conv(8, 3, more="pad=1\ndilation=2"),
        conv(8, 1, more="padding=2"),
        conv(8, 1, 2),
        "[maxpool]\nsize=2\nstride=2\n",
        "[maxpool]\nsize=3\nstride=1\n",
        "[upsample]\n",
    ]
    net = NET.format(rng.integers(1, 5), rng.integers(9, 40), rng.integers(40, 90))
    return net + conv(8, 3) + "".join(rng.choice(blocks, 5)) + "[cost]\n"


def chain_at_random(monkeypatch, rng):
    """Makes chains always pay, and the choice among those that are allowed a matter of chance."""
    monkeypatch.setattr(chains.Chaining, "_time_alone", lambda *_: 1e30)
    monkeypatch.setattr(chains.Chaining, "_touch_cost", lambda *_: 1e9 * rng.random())


def results(cfg, threads):
    trainer = Engine(cfg, device="cpu", threads=threads)
    rows = trainer.net.rows
    net = nd.load(cfg, batch=rows, device="cpu", threads=threads)
    x = np.random.default_rng(0).random((rows, *net.engine.graph.input), np.float32)
    for program in net.engine.program, trainer.mini_batch_program():
        program._scratch[:] = np.nan  # shows a row that a band reads but has not computed
    (y,) = net.forward(x)
    trainer.step(x, y + 1)
    launches = *net.engine.plan.forward, *trainer.plan.mini_batch
    return y, trainer.current_model().values, {one.chain for one in launches} - {None}


@pytest.mark.parametrize("seed", range(40))
def test_chains_change_no_bit_of_outputs_or_trained_weights(tmp_path, monkeypatch, seed):
    rng, cfg = np.random.default_rng(seed), tmp_path / "net.cfg"
    cfg.write_text(random_cfg(rng))
    with monkeypatch.context() as patch:
        patch.setattr(chains, "LONGEST", 1)
        y, weights, none = results(cfg, threads=1)
    chain_at_random(monkeypatch, rng)
    chained_y, chained_weights, used = results(cfg, threads=int(rng.integers(1, 4)))
    assert not none
    assert any(chain.bands > 1 and chain.private for chain in used)
    assert np.isfinite(weights).all()
    assert chained_y.tobytes() == y.tobytes()
    assert chained_weights.tobytes() == weights.tobytes()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::numba_darknet.DarknetWarning")
@pytest.mark.parametrize("case", cases())
def test_chained_launches_give_darknets_numbers(case, tmp_path, monkeypatch):
    chain_at_random(monkeypatch, np.random.default_rng(0))
    check_case(case, tmp_path, device="cpu")


def test_a_large_inverted_residual_never_leaves_scratch_memory(tmp_path):
    cfg = tmp_path / "net.cfg"
    block = conv(96) + conv(96, 3, more="pad=1\ngroups=96") + conv(16)
    cfg.write_text(NET.format(1, 128, 1024) + conv(16, 3) + block)
    net = nd.load(cfg, device="cpu", threads=2)
    (chain,) = {launch.chain for launch in net.engine.plan.forward if launch.layer in (1, 2)}
    assert [tensor.c for tensor in chain.private.values()].count(96) == 2
    assert len(net.engine.program.timed_run()) == len(net.engine.plan.forward)

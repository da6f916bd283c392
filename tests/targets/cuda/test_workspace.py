"""Kernels use scratch memory only within the limit, and a plan gives it up before it fails."""

import re

import numpy as np
import pytest
from support.conformance import relative_error
from support.cuda_plans import CONV, NET

import numba_darknet as nd
from numba_darknet.targets.cuda.target import HEADROOM_BYTES
from numba_darknet.targets.cuda_sim.target import SimulatedTarget
from numba_darknet.training.engine import Engine

# Few pixels and much depth, so that splitting the depth pays.
DEEP = NET + CONV.format(120) + CONV.format(5) + "[cost]\n"


@pytest.fixture
def cfg(tmp_path):
    (tmp_path / "deep.cfg").write_text(DEEP)
    return tmp_path / "deep.cfg"


def splits(launches):
    return [launch.name for launch in launches if "split" in launch.name]


def test_a_limit_of_zero_changes_the_kernels_and_not_the_results(cfg, tmp_path, rng):
    x, truth = rng.random((2, 3, 10, 12)), rng.random((2, 600))
    free = Engine(cfg, device="cuda-sim")
    with pytest.warns(nd.DarknetWarning, match="would be faster with more scratch memory than 0"):
        limited = Engine(cfg, device="cuda-sim", workspace_mb=0)
    kinds = {name.split()[0] for name in splits(free.plan.mini_batch)}
    assert kinds >= {"convolve", "filter_gradient"}
    assert not splits(limited.plan.mini_batch)

    def weights_of(trainer):
        trainer.save(tmp_path / "net.weights")
        return np.fromfile(tmp_path / "net.weights", np.float32, offset=20)

    start, changes = weights_of(free), []
    for trainer in free, limited:
        trainer.step(x, truth)
        changes.append(weights_of(trainer) - start)
    assert relative_error(*changes) < 1e-5


def test_a_small_limit_allows_what_fits(cfg):
    wanted = nd.load(cfg, device="cuda-sim").engine.target.workspace.used
    with pytest.warns(nd.DarknetWarning, match="scratch"):
        net = nd.load(cfg, device="cuda-sim", workspace_mb=0.6 * wanted / 2**20)
    assert 0 < net.engine.target.workspace.used <= 0.6 * wanted


def test_a_failed_allocation_gives_up_the_scratch_and_says_so(stand_in, cfg, rng):
    card, x = stand_in(), rng.random((1, 3, 10, 12))
    roomy = nd.load(cfg, device="cuda-sim", batch=4)
    assert splits(roomy.engine.plan.forward)
    arena = roomy.engine.plan.demands.layouts()[1]
    card.largest_block = 4 * max(at + buffer.floats for buffer, at in arena.items()) - 1
    with pytest.warns(nd.DarknetWarning, match="memory is short"):
        net = nd.load(cfg, device="cuda", batch=4)
    assert not splits(net.engine.plan.forward)
    np.testing.assert_allclose(net.forward(x)[0], roomy.forward(x)[0], atol=1e-5)


@pytest.mark.filterwarnings("ignore:.*scratch")
def test_a_network_that_cannot_fit_is_told_the_subdivisions_that_would(cfg, monkeypatch):
    monkeypatch.setattr(SimulatedTarget, "free_bytes", lambda self: 2**21)

    def trainer(subdivisions):
        overrides = {"batch": 48, "subdivisions": subdivisions}
        return Engine(cfg, device="cuda-sim", overrides=overrides)

    with pytest.raises(nd.DarknetError, match="2 MB is free") as error:
        trainer(1)
    advised = int(re.search(r"Set subdivisions=(\d+)", str(error.value))[1])
    trainer(advised)
    with pytest.raises(nd.DarknetError, match=f"subdivisions={advised}"):
        trainer(max(count for count in range(1, advised) if 48 % count == 0))


def test_a_full_gpu_is_refused_before_anything_is_compiled(stand_in, cfg):
    card = stand_in(memory=HEADROOM_BYTES + 1000)
    with pytest.raises(nd.DarknetError, match="No number of subdivisions helps"):
        Engine(cfg, device="cuda")
    assert card.allocated == card.calls["cuModuleLoadData"] == 0

import gc
import weakref
from pathlib import Path

import numpy as np
import pytest
from support.runs import CFG, figures, interrupted_in, make_project, train, weights_files

import numba_darknet as nd
from numba_darknet.model.model import read_graph
from numba_darknet.targets.cpu.loader import loader
from numba_darknet.targets.cpu.target import CpuTarget
from numba_darknet.training import job
from numba_darknet.training.engine import Engine
from numba_darknet.training.scales import Scales
from numba_darknet.training.tasks.detector import DetectorTask

RANDOM = {"yolo.random": 1, "resize_step": 8}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    make_project(tmp_path, monkeypatch)


def scales(**overrides):
    return Scales(read_graph("tiny.cfg", {"yolo.random": 1, "max_batches": 20_000, **overrides}))


def test_sizes_follow_darknets_rule():
    usual = scales(width=416, height=416)
    sides = [usual.at(iteration, seed=0).w for iteration in range(1, 20_001)]
    assert set(sides) == set(range(320, 609, 32)) == {graph.input.w for graph in usual.graphs()}
    assert set(sides[:10]) == set(sides[-100:]) == {608}
    assert all(len(set(sides[start : start + 10])) == 1 for start in range(0, 20_000, 10))


@pytest.mark.parametrize(
    ("width", "height", "factor"), [(256, 192, 1), (608, 64, 2), (90, 50, 0.6)]
)
def test_every_size_that_is_drawn_has_a_plan(width, height, factor):
    uneven = scales(width=width, height=height, **{"yolo.random": factor})
    planned = [graph.input for graph in uneven.graphs()]
    assert {uneven.at(iteration, seed=1) for iteration in range(1, 20_000, 10)} <= set(planned)
    assert planned[0] == uneven.largest


def test_a_step_at_any_size_is_that_of_a_trainer_made_for_the_size():
    overrides = {**RANDOM, "momentum": 0}  # so that the weights are all that carries over
    graphs = Scales(read_graph("tiny.cfg", overrides)).graphs()
    trainer, rng = (
        Engine("tiny.cfg", overrides=overrides, sizes=graphs),
        np.random.default_rng(0),
    )
    assert len(graphs) > 2
    for graph in *graphs[::-1], graphs[1]:
        trainer.save("before.weights")
        size = {"width": graph.input.w, "height": graph.input.h}
        plain = Engine("tiny.cfg", "before.weights", overrides=overrides | size)
        x, truth = (
            rng.random((4, *graph.input), np.float32),
            [np.array([[1, 0.4, 0.6, 0.3, 0.2]])] * 4,
        )
        assert trainer.step(x, truth) == plain.step(x, truth)
        trainer.save("ours.weights")
        plain.save("plain.weights")
        assert Path("ours.weights").read_bytes() == Path("plain.weights").read_bytes()
    largest = Engine("tiny.cfg", overrides={"width": 56, "height": 56})
    assert trainer.memory.bytes == pytest.approx(largest.memory.bytes, rel=0.01)


def test_a_run_changes_size_without_compiling_or_allocating_and_resumes_exactly(monkeypatch):
    sides, kernels, allocations = set(), set(), []
    step, allocate = Engine.step, CpuTarget.allocate

    def watched_step(self, x, *others):
        sides.add(x.shape[-1])
        kernels.add((len(loader()._addresses), len(allocations)))
        return step(self, x, *others)

    with monkeypatch.context() as patch:
        patch.setattr(Engine, "step", watched_step)
        patch.setattr(
            CpuTarget, "allocate", lambda *given: allocations.append(1) or allocate(*given)
        )
        train(out="straight", max_batches=170, set=RANDOM)
    assert (len(sides) > 2, len(kernels)) == (True, 1)
    with interrupted_in(25):
        train(max_batches=170, set=RANDOM)
    train(resume=True)
    assert (weights_files(), figures()) == (weights_files("straight"), figures("straight"))


def test_a_size_at_which_the_layers_do_not_fit_is_refused():
    halved = "[maxpool]\nsize=2\nstride=2\n[upsample]\nstride=2\n[route]\nlayers=-1,0\n"
    last = "[convolutional]\nfilters=8\nsize=1"
    Path("tiny.cfg").write_text(CFG.replace(last, halved + last))
    with pytest.raises(nd.DarknetError, match=r"(?s)random=1 would train at.*resize_step"):
        train(set={**RANDOM, "resize_step": 2})


def test_the_memory_check_counts_the_largest_size_and_validation(monkeypatch):
    def fits(free, **options):
        monkeypatch.setattr(job, "free_memory", lambda: free)
        try:
            return bool(train(out=f"run {free} {len(options)}", max_batches=1, **options))
        except nd.DarknetError as error:
            assert "subdivisions" in str(error)  # noqa: PT017
            return False

    least = next(free for free in range(150_000, 10**6, 15_000) if fits(free, batch=2))
    assert not fits(least, batch=2, set=RANDOM)
    assert not fits(least, batch=2, map=True)


def test_the_network_of_a_validation_is_freed_at_once(monkeypatch):
    blocks, score = [], DetectorTask.score

    def watched_score(self, net):
        assert not any(block() for block in blocks)
        blocks.extend(weakref.ref(block) for block, _ in net.engine.memory._places.values())
        return score(self, net)

    monkeypatch.setattr(DetectorTask, "score", watched_score)
    gc.disable()
    try:
        train(map_every=2)
    finally:
        gc.enable()
    assert blocks

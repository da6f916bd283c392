from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from support.convolutions import force

import numba_darknet as nd
from numba_darknet.kernels.language import Buffer
from numba_darknet.kernels.update import ROLLING_RATE
from numba_darknet.kernels.winograd import F4
from numba_darknet.model.model import read_graph
from numba_darknet.plan import packing
from numba_darknet.plan.cascading import cascaded
from numba_darknet.plan.inference import plan_inference
from numba_darknet.plan.memory import pack_by_lifetime
from numba_darknet.targets.cpu import winograd_product
from numba_darknet.targets.cpu.target import CpuTarget
from numba_darknet.training.engine import Engine

NET = "[net]\nbatch=2\nwidth=7\nheight=6\nchannels=3\nlearning_rate=0.01\n"
CONV = "[conv]\nfilters=16\nactivation=leaky\n"
BLOCK = (
    f"{CONV}{CONV}[dropout]\nprobability=0\n[shortcut]\nfrom=0\n"
    f"[route]\nlayers=-1\ngroups=2\ngroup_id=1\n{CONV}[route]\nlayers=-1,3\n"
    "[conv]\nfilters=2\nactivation=linear\n"
)


@pytest.fixture
def cfg(tmp_path):
    def write(text):
        (tmp_path / "net.cfg").write_text(NET + text)
        return tmp_path / "net.cfg"

    return write


def test_routes_dropout_and_shortcuts_cost_no_launch(cfg, rng):
    x, net = rng.random((1, 3, 6, 7)), nd.load(cfg(BLOCK), device="cpu")
    assert {launch.layer for launch in net.engine.plan.forward} == {0, 1, 5, 7}
    outputs = nd.load(cfg(BLOCK), outputs=range(8), device="cpu").forward(x)
    np.testing.assert_allclose(outputs[3], outputs[0] + outputs[1], atol=1e-6)
    np.testing.assert_array_equal(outputs[4], outputs[3][:, 8:])
    np.testing.assert_array_equal(outputs[6], np.concatenate([outputs[5], outputs[3]], axis=1))
    np.testing.assert_allclose(net.forward(x)[0], outputs[7], atol=1e-6)


def test_layers_that_no_output_needs_do_not_run(cfg):
    net = nd.load(cfg(BLOCK), outputs=[1], device="cpu")
    assert {launch.layer for launch in net.engine.plan.forward} == {0, 1}


def test_deltas_through_shared_memory_are_the_true_gradient(cfg, tmp_path, rng):
    """Along the step that training took, the loss falls as fast as the gradient promises."""
    path, x, truth = cfg(BLOCK + "[cost]\n"), rng.random((2, 3, 6, 7)), rng.random((2, 2, 6, 7))
    rate, files = 2e-5, [tmp_path / name for name in ("before", "after")]
    trainer = Engine(path, overrides={"learning_rate": rate, "decay": 0})
    trainer.save(files[0])
    first = trainer.step(x, truth)
    trainer.save(files[1])
    before, after = (np.fromfile(file, np.float32, offset=20).astype(float) for file in files)
    promised = 2 * np.square(after - before).sum() / rate  # a delta is half the derivative
    assert first - trainer.step(x, truth) == pytest.approx(promised, rel=0.02)


@settings(derandomize=True)
@given(st.lists(st.lists(st.integers(0, 11), max_size=4), max_size=25))
def test_buffers_that_are_alive_at_once_never_overlap(numbers):
    buffers = [Buffer(1 + 37 * number % 100) for number in range(12)]
    uses = [[buffers[number] for number in launch] for launch in numbers]
    offsets = pack_by_lifetime(uses)
    times = {buffer: [t for t, used in enumerate(uses) if buffer in used] for buffer in offsets}
    for a, b in combinations(offsets, 2):
        if times[a][0] <= times[b][-1] and times[b][0] <= times[a][-1]:
            assert offsets[a] + a.floats <= offsets[b] or offsets[b] + b.floats <= offsets[a]


def test_a_chain_of_buffers_needs_room_for_two():
    chain = [Buffer(1024) for _ in range(20)]
    offsets = pack_by_lifetime([chain[i : i + 2] for i in range(19)])
    assert len(set(offsets.values())) == 2


@pytest.mark.parametrize(("width", "height"), [(32, 8), (8, 32), (21, 5)])
def test_outputs_come_back_planar_whatever_their_area(tmp_path, rng, width, height):
    (tmp_path / "net.cfg").write_text(
        f"[net]\nwidth={width}\nheight={height}\nchannels=11\n[maxpool]\nsize=1\n"
    )
    x = rng.random((2, 11, height, width), np.float32)
    assert np.array_equal(nd.load(tmp_path / "net.cfg", batch=2).forward(x)[0], x)


@pytest.mark.parametrize(
    ("sizes", "windows"), [((5, 9, 13), [5, 5, 5]), ((9, 3, 5), [9, 3, 3]), ((3, 4, 7), [3, 4, 7])]
)
def test_larger_pools_of_one_map_start_from_the_smaller(cfg, rng, sizes, windows):
    pools = "[route]\nlayers=0\n".join(f"[maxpool]\nsize={size}\nstride=1\n" for size in sizes)
    net = nd.load(cfg(CONV + pools), size=(17, 11), outputs=[0, 1, 3, 5])
    x, *pooled = net.forward(rng.standard_normal((1, 3, 11, 17)))
    for size, y in zip(sizes, pooled, strict=True):
        wide = np.pad(x[0], [(0, 0), *[((size - 1) // 2, size // 2)] * 2], constant_values=-np.inf)
        assert np.array_equal(y[0], sliding_window_view(wide, (size, size), (1, 2)).max((3, 4)))
    assert [node.layer.size for node in cascaded(net.engine.graph).nodes[1::2]] == windows


def test_a_pool_finds_its_sibling_through_a_route_of_a_route(cfg):
    pool = "[maxpool]\nsize={}\nstride=1\n"
    routes = "[route]\nlayers=0\n[route]\nlayers=-1\n"
    last = cascaded(read_graph(cfg(CONV + pool.format(5) + routes + pool.format(9)))).nodes[-1]
    assert (last.layer.size, last.sources) == (5, (1,))


def test_batch_norm_keeps_its_digits_far_from_zero(cfg, rng):
    """Each slab measures from its own first value, and the slabs' means differ."""
    trainer = Engine(cfg("[batchnorm]\n[cost]\n"), overrides={"width": 200, "height": 150})
    x = 1000 + rng.standard_normal((2, 3, 150, 200)) + np.linspace(0, 3, 150)[:, None]
    trainer.step(x, np.zeros_like(x))
    variance = trainer.current_model().arrays[0, "rolling_variance"] / ROLLING_RATE
    np.testing.assert_allclose(variance, x.var(axis=(0, 2, 3), ddof=1), rtol=1e-4)


def test_a_loaded_network_keeps_its_filters_once(cfg):
    net = nd.load(cfg("[conv]\nfilters=256\n[conv]\nfilters=512\n"), device="cpu")
    kept = [buffer for buffer in net.engine.plan.demands.layouts()[0] if buffer.floats >= 256 * 512]
    assert len(kept) == 1


def test_a_large_network_packs_its_filters_in_little_more_room_than_its_weights(shared):
    graph = read_graph(shared / "cfg" / "alexeyab" / "yolov4.cfg")
    arrays = {
        (node.index, param.name): np.empty(param.size, np.float32)
        for node in graph.nodes
        for param in node.params
    }
    plan = plan_inference(graph, arrays, CpuTarget(2), 1, graph.default_outputs)
    packed = sum(buffer.floats for buffer in plan.demands.layouts(plan.weights)[0])
    assert packed < 0.85 * sum(array.size for array in arrays.values())


def test_filters_transformed_afresh_give_the_bits_of_stored_ones(cfg, monkeypatch, rng):
    force(monkeypatch, F4)
    monkeypatch.setattr(winograd_product, "MOST_STORED_FLOATS", 0)
    path = cfg("[conv]\nfilters=70\n[conv]\nfilters=37\nsize=3\npad=1\nbatch_normalize=1\n")
    stored = nd.load(path, device="cpu")
    monkeypatch.setattr(packing, "GENEROUS_FLOATS", -1)
    fresh = nd.load(path, device="cpu")
    assert fresh.engine.memory.bytes < stored.engine.memory.bytes
    x = rng.random((1, *stored.input_shape), np.float32)
    np.testing.assert_array_equal(fresh.forward(x), stored.forward(x))

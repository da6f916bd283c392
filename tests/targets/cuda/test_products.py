"""The CUDA products, simulated, against plain sums in float64."""

import numpy as np
import pytest
from support.convolutions import check_convolution, random_shape, reference
from support.cuda_products import GRADIENT_TILES, PRODUCT_TILES, Convolution, tile_name

from numba_darknet.plan.memory import Demands, Memory
from numba_darknet.targets.cuda.tiles import SMALLEST, TENSOR_SHAPES
from numba_darknet.targets.cuda_sim.target import SimulatedTarget

CONVOLUTIONS = [
    Convolution(),
    Convolution(n=1, c=3, h=15, w=14, filters=5, size=5, stride=2, pad=4, dilation=2),
    Convolution(n=3, c=40, h=7, w=7, filters=18, size=1, pad=0),
    Convolution(n=1, c=24, h=6, w=5, filters=150, groups=3),
]
QUICK = ("fp32", SMALLEST), ("tf32", TENSOR_SHAPES[1])


def rounded(values, precision):
    if precision == "tf32":
        values = ((values.view(np.uint32) + 0x1000) & 0xFFFFE000).view(np.float32)
    return values.astype(np.float16 if precision == "fp16" else np.float32).astype(float)


def expected(case, precision):
    x, weights, delta = (rounded(a, precision) for a in (case.x, case.weights, case.delta))
    geometry = case.stride, case.pad, case.dilation, case.groups
    return reference(x, weights, lambda y: delta, *geometry)


def result_of(setup, launches, pointer):
    memory = Memory(SimulatedTarget(), Demands(setup, launches, [pointer]))
    memory.program(launches).run()
    memory.read(pointer, out := np.empty(pointer.memory.floats, np.float32))
    return out


def tiles(pairs):
    return [pytest.param(*pair, marks=() if pair in QUICK else pytest.mark.slow) for pair in pairs]


@pytest.mark.parametrize(("precision", "shape"), tiles(PRODUCT_TILES), ids=tile_name)
def test_every_tile_gives_the_product_whole_and_split(precision, shape):
    for case in CONVOLUTIONS:
        y = expected(case, precision)[0].transpose(0, 2, 3, 1).reshape(-1, case.filters)
        for share in 2**20, 32:
            found = result_of(*case.product(precision, shape, share)).reshape(len(y), -1)
            np.testing.assert_allclose(found[:, : case.filters], y, rtol=0, atol=1e-4)


@pytest.mark.parametrize(("precision", "shape"), tiles(GRADIENT_TILES), ids=tile_name)
def test_every_tile_gives_the_weight_gradient_whole_and_split(precision, shape):
    for case in CONVOLUTIONS:
        gradient = 1 + expected(case, precision)[1].ravel()
        for share in 2**20, 16:
            found = result_of(*case.gradient(precision, shape, share))
            np.testing.assert_allclose(found, gradient, rtol=0, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(30))
def test_convolutions_of_any_shape_give_the_direct_sums(tmp_path, seed):
    shape = random_shape(np.random.default_rng(seed), most_channels=90, longest_side=20)
    check_convolution(tmp_path, **shape, device="cuda-sim")


@pytest.mark.slow
@pytest.mark.parametrize(("size", "stride"), [(3, 1), (3, 2), (5, 1), (7, 1)])
def test_depthwise_runs_of_several_pixels_give_the_direct_sums(tmp_path, size, stride):
    trainer = check_convolution(
        tmp_path, 2, 21, 18, 19, 21, size, stride, groups=21, device="cuda-sim"
    )
    runs = [
        one.job.arguments.window.run
        for one in trainer.plan.mini_batch
        if one.name == "slide_window"
    ]
    assert min(runs) > 1

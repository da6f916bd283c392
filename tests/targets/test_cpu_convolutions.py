import numpy as np
import pytest
from support.convolutions import check_convolution, check_first_convolution, force, random_shape

from numba_darknet import DarknetWarning
from numba_darknet.kernels.winograd import F4, METHODS
from numba_darknet.targets.cpu import winograd_product


def kernels_of(trainer):
    return {launch.name for launch in trainer.plan.mini_batch}


@pytest.mark.parametrize(
    ("n", "c", "h", "w", "filters", "pad"),
    [
        (2, 64, 23, 30, 64, 1),
        (3, 141, 26, 25, 300, 1),
        (1, 45, 70, 75, 61, 0),
        (5, 48, 9, 14, 80, 2),
    ],
)
@pytest.mark.parametrize("threads", [1, 3])
def test_winograd_gives_the_direct_sums(tmp_path, monkeypatch, n, c, h, w, filters, pad, threads):
    force(monkeypatch, F4)
    trainer = check_convolution(
        tmp_path, n, c, h, w, filters, 3, pad=pad, threads=threads, device="cpu"
    )
    used = {name.split()[0] for name in kernels_of(trainer) if "winograd" in name}
    assert used == {"convolve", "convolve_backward", "filter_gradient"}


@pytest.mark.parametrize("method", METHODS, ids=lambda method: method.side)
@pytest.mark.parametrize(("threads", "stored_floats"), [(1, 10**9), (3, 0), (64, 10**9)])
def test_every_block_size_and_split_gives_the_direct_sums(
    tmp_path, monkeypatch, method, threads, stored_floats
):
    force(monkeypatch, method)
    monkeypatch.setattr(winograd_product, "MOST_STORED_FLOATS", stored_floats)
    trainer = check_convolution(
        tmp_path, 2, 141, 23, 29, 150, 3, method.stride, threads=threads, device="cpu"
    )
    assert f"convolve winograd {method.outputs}x{method.outputs}" in kernels_of(trainer)


@pytest.mark.parametrize(
    ("c", "size", "stride", "pad", "filters"),
    [(3, 3, 1, 1, 32), (3, 3, 2, 1, 5), (1, 5, 2, 0, 24), (4, 7, 2, 3, 40), (3, 3, 3, 4, 16)],
)
@pytest.mark.parametrize("width", [7, 37])
def test_a_first_layer_gives_the_direct_sums(tmp_path, c, size, stride, pad, filters, width):
    trainer = check_first_convolution(tmp_path, (3, c, 23, width), filters, size, stride, pad)
    assert "filter_gradient planar" in kernels_of(trainer)


def test_without_a_workspace_the_direct_kernels_take_winograds_place(tmp_path):
    with pytest.warns(DarknetWarning, match="more scratch memory"):
        trainer = check_convolution(tmp_path, 2, 64, 23, 30, 64, 3, workspace_mb=0, device="cpu")
    assert not any("winograd" in name for name in kernels_of(trainer))


@pytest.mark.parametrize(
    ("size", "stride", "pad"), [(3, 1, 1), (3, 2, 1), (5, 1, 0), (3, 2, 2), (4, 3, 1)]
)
@pytest.mark.parametrize("width", [9, 31])
def test_depthwise_convolutions_give_the_direct_sums(tmp_path, size, stride, pad, width):
    trainer = check_convolution(
        tmp_path, 2, 21, 12, width, 21, size, stride, pad, groups=21, device="cpu"
    )
    assert {"slide_window", "add_tap_gradients"} <= kernels_of(trainer)


@pytest.mark.parametrize("seed", range(40))
def test_convolutions_of_any_shape_give_the_direct_sums(tmp_path, seed):
    rng = np.random.default_rng(seed)
    shape = random_shape(rng, most_channels=200, longest_side=30)
    check_convolution(tmp_path, **shape, threads=int(rng.integers(1, 6)), device="cpu")

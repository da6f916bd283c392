import numpy as np
import pytest
from support.convolutions import check_convolution, random_shape

from numba_darknet import DarknetWarning


def kernels_of(trainer):
    return {launch.name for launch in trainer._plan.mini_batch}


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
def test_winograd_gives_the_direct_sums(tmp_path, n, c, h, w, filters, pad, threads):
    trainer = check_convolution(
        tmp_path, n, c, h, w, filters, 3, pad=pad, threads=threads, device="cpu"
    )
    used = {f"{name} winograd" for name in ("convolve", "convolve_backward", "filter_gradient")}
    assert used <= kernels_of(trainer)


def test_without_a_workspace_the_direct_kernels_take_winograds_place(tmp_path):
    with pytest.warns(DarknetWarning, match="more scratch memory"):
        trainer = check_convolution(tmp_path, 2, 64, 23, 30, 64, 3, workspace_mb=0, device="cpu")
    assert not any("winograd" in name for name in kernels_of(trainer))


@pytest.mark.parametrize(("size", "stride", "pad"), [(3, 1, 1), (3, 2, 1), (5, 1, 0), (3, 2, 2)])
def test_depthwise_convolutions_give_the_direct_sums(tmp_path, size, stride, pad):
    trainer = check_convolution(
        tmp_path, 2, 21, 12, 9, 21, size, stride, pad, groups=21, device="cpu"
    )
    assert {"slide_window", "add_tap_gradients"} <= kernels_of(trainer)


@pytest.mark.parametrize("seed", range(40))
def test_convolutions_of_any_shape_give_the_direct_sums(tmp_path, seed):
    rng = np.random.default_rng(seed)
    shape = random_shape(rng, most_channels=200, longest_side=30)
    check_convolution(tmp_path, **shape, threads=int(rng.integers(1, 6)), device="cpu")

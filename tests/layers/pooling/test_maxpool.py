import numpy as np
import pytest

from numba_darknet.formats.weights import write_weights
from numba_darknet.training.engine import Engine


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda-sim", marks=pytest.mark.slow)])
@pytest.mark.parametrize("size", [15, 17], ids=["225 taps", "289 taps"])
def test_only_the_winning_tap_of_a_large_pool_learns(tmp_path, rng, size, device):
    cfg, start = tmp_path / "net.cfg", tmp_path / "start.weights"
    cfg.write_text(
        f"[net]\nbatch=1\nwidth={size}\nheight={size}\nchannels=3\nlearning_rate=1\ndecay=0\n"
        f"[conv]\nfilters=3\nactivation=linear\n[maxpool]\nsize={size}\npadding=0\n[cost]\n"
    )
    write_weights(start, 0, [np.zeros(3, np.float32), np.eye(3, dtype=np.float32)])
    x, winners = rng.random((3, size * size), np.float32), [0, 200, size * size - 1]
    x[range(3), winners] = 2
    trainer = Engine(cfg, start, device=device)
    trainer.step(x.reshape(1, 3, size, size), np.full((1, 3), 3.0))
    change = trainer.current_model().arrays[0, "weights"].reshape(3, 3) - np.eye(3)
    np.testing.assert_allclose(change, x[:, winners].T, atol=1e-6)

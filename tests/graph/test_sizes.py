"""What would overflow a kernel's 32-bit positions, or keep the planner busy for hours."""

import pytest

import numba_darknet as nd
from numba_darknet.model import model

NET = "[net]\nwidth=200\nheight=200\nchannels=3\n"


@pytest.fixture
def cfg(tmp_path):
    def write(text):
        (tmp_path / "a.cfg").write_text(text)
        return tmp_path / "a.cfg"

    return write


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        # Twice this wraps to -2 in 32 bits, which seems to lie inside the map.
        ("[conv]\nsize=5\npad=1\ndilation=2147483647", ":8: .*\nMake it at most 32768"),
        ("[crnn]\nsize=5\npad=1\ndilation=2147483647", ":8: .*\nMake it at most 32768"),
        ("[max]\nsize=2147483647", ":6: .*\nMake it at most 32768"),
        ("[deconv]\npadding=32769", ":6: .*\nMake it at most 32768"),
        ("[upsample]\nstride=200", ":5: over the limit of 32,768 pixels per side"),
        ("[conv]\nfilters=2147483647", ":5: over the limit of 134,217,728 channels"),
        ("[upsample]\nstride=100\n[connected]", ":7: over the limit of 134,217,728 values"),
        ("[upsample]\nstride=100\n[reorg3d]", ":7: over the limit of 134,217,728 values"),
        ("[local]", ":5: over the limit of 20,000 "),
        ("[deconv]\nstride=150", ":5: over the limit of 20,000 "),
        pytest.param("[avg]\n[route]\nlayers=" + "0," * 20_001, ":6: over the limit", id="route"),
        ("time_steps=2000000000\n[lstm]", ":5: over the limit of 20,000 time steps"),
        ("[yolo]\nclasses=2000000000", ":6: over the limit of 200,000 classes"),
        ("[yolo]\njitter=1e30", ":6: .*out of range"),
        ("blur=2000000000\n[avg]", ":5: .*out of range"),
        ("[dropout]\ndropblock=1\ndropblock_size_rel=3e38", ":7: .*out of range"),
    ],
)
def test_a_size_beyond_reason_is_refused_at_its_line(cfg, layers, message):
    with pytest.raises(nd.DarknetError, match=f"a.cfg{message}"):
        model.read_graph(cfg(NET + layers), lenient=True)


@pytest.mark.parametrize("layers", ["[conv]\nstride=100", "[upsample]\nstride=100"])
def test_more_pixels_than_kernels_can_count_are_refused_whatever_the_memory(cfg, layers):
    with pytest.raises(nd.DarknetError, match="kernels count to 2,147,483,647"):
        nd.load(cfg(NET + layers), batch=60_000 if "conv" in layers else 6, device="cpu")


def test_parameters_beyond_the_free_memory_are_refused_before_they_are_written(cfg, monkeypatch):
    monkeypatch.setattr(model, "free_memory", lambda: 400_000)
    with pytest.raises(nd.DarknetError, match="its parameters need"):
        nd.load(cfg(NET + "[connected]"), device="cpu")

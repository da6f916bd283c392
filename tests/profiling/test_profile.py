import json

import pytest
from PIL import Image
from support.command import run_nd
from support.conformance import ROOT

from numba_darknet.profiling.measuring import Cost, _bound
from numba_darknet.profiling.peaks import Peaks

CFG = ROOT / "heads" / "yolo_basic" / "net.cfg"
BRIEFLY = "--cpu", "--seconds", "0.02"


def test_a_profile_lists_every_launch_hottest_first(capsys, tmp_path):
    files = "--trace", tmp_path / "trace.json", "--roofline", tmp_path / "roofline.png"
    status, out, err = run_nd(capsys, "profile", CFG, "--batch", 2, *BRIEFLY, "--json", "-", *files)
    assert status == 0, err
    profile = json.loads(out)
    launches = profile["launches"]
    assert [row["ms"] for row in launches] == sorted((row["ms"] for row in launches), reverse=True)
    assert sum(row["share"] for row in profile["layers"]) == pytest.approx(1)
    assert profile["total_ms"] != profile["launches_ms"]

    (first,) = (row for row in launches if row["layer"] == 0)
    pixels, filters = 2 * 16 * 12, 6
    assert first["gflops"] * first["ms"] * 1e6 == pytest.approx(2 * pixels * filters * 27)
    floats = 2 * 32 * 24 * 3 + pixels * filters + 27 * filters
    assert first["gb_per_s"] * first["ms"] * 1e6 == pytest.approx(4 * floats)

    events = json.loads(files[1].read_text())["traceEvents"]
    assert [event["args"]["order"] for event in events] == list(range(len(launches)))
    assert events[1]["ts"] == pytest.approx(events[0]["dur"])
    assert Image.open(files[3]).size == (900, 600)


def test_a_training_profile_has_the_backward_pass_the_update_and_the_loading(capsys):
    status, out, err = run_nd(capsys, "profile", CFG, "--train", *BRIEFLY, "--json", "-")
    assert status == 0, err
    profile = json.loads(out)
    kernels = {row["kernel"].split()[0] for row in profile["launches"]}
    assert {"convolve", "convolve_backward", "filter_gradient", "yolo_box_loss"} <= kernels
    assert "update" in {row["type"] for row in profile["layers"]}
    assert profile["loading_cpu_ms"] is not None


def test_a_kernels_assembly_is_shown_or_the_choices_are(capsys):
    status, out, _ = run_nd(capsys, "profile", CFG, "--cpu", "--assembly", "1")
    assert status == 0
    assert "multiply:" in out
    status, _, err = run_nd(capsys, "profile", CFG, "--cpu", "--assembly", "1:pool")
    assert status == 2
    assert "The layer has: convolve" in err


@pytest.mark.parametrize(
    ("cost", "bound"),
    [
        (Cost(1, 90e6, 90e6, 1e6), "arithmetic"),
        (Cost(1, 90e6, 20e6, 9e6), "memory"),
        (Cost(1, 1e6, 1e6, 40e6), "cache"),
        (Cost(1, 1e6, 1e6, 1e6), "latency"),
        (Cost(0.001, 1, 1, 1), "launch"),
    ],
)
def test_the_bound_is_the_nearest_roof(cost, bound):
    assert _bound(cost, Peaks(gflops=100, memory_gb_per_s=10, cache_gb_per_s=50)) == bound


def test_bench_reports_latency_and_throughput(capsys):
    arguments = "--batch", 3, "--set", "width=64", *BRIEFLY, "--json", "-"
    status, out, err = run_nd(capsys, "bench", CFG, *arguments)
    assert status == 0, err
    report = json.loads(out)
    assert "64 x 24 x 3" in err
    assert report["rows_per_s"] * report["median_ms"] == pytest.approx(3000)
    assert report["best_ms"] <= report["median_ms"] <= report["p95_ms"]


def test_bench_races_the_peers_that_are_installed(capsys, monkeypatch):
    from numba_darknet.profiling.race import timing

    schedule = timing.Schedule(1, 0, 0)
    monkeypatch.setattr(timing, "Schedule", lambda: schedule)
    weights = CFG.with_name("start.weights")
    status, out, err = run_nd(capsys, "bench", CFG, weights, "--race", *BRIEFLY, "--json", "-")
    assert status == 0, err
    assert json.loads(out)["race"]["engines"]["onnxruntime"]["error"] < 1e-4

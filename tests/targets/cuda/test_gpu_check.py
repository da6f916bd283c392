"""scripts/gpu_check, tried out on the simulator."""

import importlib
from pathlib import Path

import pytest
from support.conformance import ROOT, cases

from numba_darknet.profiling.race.contest import Contest


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[3] / "scripts")
    return lambda name: importlib.import_module(f"gpu_checks.{name}")


def test_without_a_gpu_it_gives_the_reason(script, stand_in, capsys, tmp_path):
    stand_in(cards=[])
    assert script("run").main(["--out", str(tmp_path)]) == 2
    assert "finds no GPU" in capsys.readouterr().err


def test_a_stage_that_is_late_or_cannot_run_does_not_pass(script, tmp_path, monkeypatch):
    monkeypatch.setattr("shutil.which", lambda *_, **__: None)
    arguments = ["--device=cuda-sim", f"--out={tmp_path}", "--minutes=0"]
    assert script("run").main([*arguments, "--only", "conformance", "memcheck"]) == 1
    late, missing = (tmp_path / "summary.txt").read_text().splitlines()
    assert "NOT FINISHED" in late
    assert "NOT RUN" in missing


def test_the_sanitizers_sample_exists(script):
    assert set(script("correctness").SAMPLE) <= set(cases())


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["infer", "train"])
def test_a_race_checks_and_times_both_engines(script, kind, tmp_path):
    pytest.importorskip("torch", reason="needs the bench extra")
    race = script("race")
    contest = Contest("small", ROOT / "heads" / "yolo_basic" / "net.cfg", batch=2)
    small = race.Race(kind, contest, "fp32", 2)
    result = race.run_race(small, "cuda-sim", tmp_path)
    assert [(e.failed, e.timing.calls > 0) for e in result.engines.values()] == [(None, True)] * 2
    assert "goal 2x" in race.describe(small, result)

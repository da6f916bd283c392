import pytest
from support.command import run_nd
from support.dots import write_detector


@pytest.fixture
def detect(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    write_detector(tmp_path)
    return lambda *rest: run_nd(capsys, "detect", "dots.cfg", "dots.weights", "--cpu", *rest)

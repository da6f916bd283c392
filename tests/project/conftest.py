import pytest
from support.labelled import CFG


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.cfg").write_text(CFG)

import pytest
from support.model_site import model_site


@pytest.fixture
def site(tmp_path, monkeypatch):
    with model_site(tmp_path, monkeypatch) as running:
        yield running

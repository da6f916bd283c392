import pytest
from support.plugins import forgetting_plugins

from numba_darknet import extend


@pytest.fixture(autouse=True)
def forget(tmp_path):
    with forgetting_plugins(tmp_path):
        yield


@pytest.fixture
def plugin(tmp_path):
    """Writes a file, and loads it."""

    def load(text, name="mine"):
        (path := tmp_path / f"{name}.py").write_text(text)
        extend.load_plugin(path)
        return path

    return load

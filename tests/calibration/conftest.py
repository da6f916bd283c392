import pytest
from support.calibrated import use_instruction

from numba_darknet.calibration import comparison
from numba_darknet.targets.cpu.dots import VPDPBUSD


@pytest.fixture(autouse=True)
def _on_any_processor(tmp_path, monkeypatch):
    """With the model of VNNI, in an empty folder, and with no time spent on timing."""
    use_instruction(monkeypatch, VPDPBUSD)
    monkeypatch.setattr(comparison, "_BURST_SECONDS", 1e-4)
    monkeypatch.chdir(tmp_path)

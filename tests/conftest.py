from pathlib import Path

import numpy as np
import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """Other people's models, photos and data, which lie beside the checkout."""
    if not (SHARED / "models").is_dir():
        pytest.skip("needs the third-party models, photos and data in ../shared")
    return SHARED


@pytest.fixture
def rng():
    return np.random.default_rng(0)

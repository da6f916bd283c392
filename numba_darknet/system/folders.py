"""Where the package keeps files of its own."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder() -> Path:
    if chosen := os.environ.get("ND_CACHE_DIR"):
        return Path(chosen)
    return user_cache_path("numba-darknet", appauthor=False, opinion=False)

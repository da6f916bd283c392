"""Stand-ins for `cv2.dnn` and darknet.py, so that a script moves here by changing its import.

Each loads on first use. `cv2`, which is all of OpenCV with `dnn` in place, is public too. It is
left out of `import *` because it alone needs OpenCV.
"""

from importlib import import_module
from types import ModuleType

__all__ = ["darknet", "dnn"]


def __getattr__(name: str) -> ModuleType:
    if name not in (*__all__, "cv2"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(f"{__name__}.{name}")

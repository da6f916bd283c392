"""All of OpenCV, with Darknet's networks run here: `from numba_darknet.compat import cv2`.

Networks of other frameworks stay OpenCV's, and the real `cv2` module is left as it is.
"""

from collections.abc import Callable
from functools import wraps
from types import SimpleNamespace
from typing import Any

from numba_darknet.compat import dnn as _ours
from numba_darknet.compat.dnn._reading import names_darknet as _names_darknet

try:
    import cv2 as _opencv
except ImportError as error:
    raise ImportError(
        f"numba_darknet.compat.cv2 passes on to OpenCV, which cannot be imported: {error}.\n"
        "Install opencv-python, or use numba_darknet.compat.dnn, which works without it."
    ) from error


def _by_framework(name: str) -> Callable[..., Any]:
    @wraps(getattr(_ours, name), updated=())
    def call(*arguments: Any, **named: Any) -> Any:
        given = (*arguments, *named.values())
        is_darknet = any(isinstance(value, _ours.Net) or _names_darknet(value) for value in given)
        return getattr(_ours if is_darknet else _opencv.dnn, name)(*arguments, **named)

    return call


# OpenCV's own blobs and suppression serve every framework, and stay.
dnn = SimpleNamespace(
    **{name: getattr(_ours, name) for name in _ours.__all__ if name.startswith("DNN_")}
    | {name: value for name, value in vars(_opencv.dnn).items() if not name.startswith("_")}
    | {n: _by_framework(n) for n in ("readNet", "Model", "DetectionModel", "ClassificationModel")}
    | {"readNetFromDarknet": _ours.readNetFromDarknet}
)
dnn_Model = dnn.Model
dnn_DetectionModel = dnn.DetectionModel
dnn_ClassificationModel = dnn.ClassificationModel

__all__ = [name for name in dir(_opencv) if not name.startswith("_")]


def __getattr__(name: str) -> Any:
    if name == "__path__":  # which would make this module a second copy of the package
        raise AttributeError(name)
    return getattr(_opencv, name)


def __dir__() -> list[str]:
    return __all__

"""Darknet, the framework behind YOLO, as a JIT-compiled Python engine.

The names in `__all__` are the whole public interface. They load on first use, so that the command
line starts at once.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from numba_darknet.errors import DarknetError, DarknetWarning

if TYPE_CHECKING:
    from numba_darknet.calibration.job import calibrate
    from numba_darknet.evaluation.validation import evaluate
    from numba_darknet.inference.network import Network, load
    from numba_darknet.inference.video_frames import VideoFrame
    from numba_darknet.plots.drawing import draw
    from numba_darknet.postprocess.conversions import to_numpy, to_pandas, to_supervision
    from numba_darknet.postprocess.results import Detection, Label
    from numba_darknet.tracking.tracker import Tracker
    from numba_darknet.training.run import train
    from numba_darknet.training.trainer import Trainer

__all__ = [
    "DarknetError",
    "DarknetWarning",
    "Detection",
    "Label",
    "Network",
    "Tracker",
    "Trainer",
    "VideoFrame",
    "calibrate",
    "draw",
    "evaluate",
    "load",
    "to_numpy",
    "to_pandas",
    "to_supervision",
    "train",
]

_HOMES = {
    "Detection": "postprocess.results",
    "Label": "postprocess.results",
    "Network": "inference.network",
    "Tracker": "tracking.tracker",
    "Trainer": "training.trainer",
    "VideoFrame": "inference.video_frames",
    "calibrate": "calibration.job",
    "draw": "plots.drawing",
    "evaluate": "evaluation.validation",
    "load": "inference.network",
    "to_numpy": "postprocess.conversions",
    "to_pandas": "postprocess.conversions",
    "to_supervision": "postprocess.conversions",
    "train": "training.run",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from numba_darknet.system.forking import no_fork

    with no_fork:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

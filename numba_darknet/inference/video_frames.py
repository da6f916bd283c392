"""A video or a camera as frames with their detections, for `Network.detect_video`."""

import os
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from numba_darknet.data.batching import Pixels
from numba_darknet.errors import Place
from numba_darknet.formats.files import StrPath, exists, missing_file
from numba_darknet.postprocess.results import Detection
from numba_darknet.tracking.tracker import Tracker
from numba_darknet.video.opening import frames_of
from numba_darknet.video.sources import Footage, Video, live_source, require_pyav


@dataclass(frozen=True, eq=False)
class VideoFrame:
    """One frame of a video or a camera, and what was found in it."""

    number: int
    """From 1. A camera's dropped frames leave gaps."""
    time: float
    """In seconds."""
    image: Pixels = field(repr=False)
    """RGB uint8, (H, W, 3)."""
    detections: list[Detection]


def footage_named(source: StrPath | int) -> Footage:
    if not isinstance(source, str | os.PathLike | int):
        raise Place("source").error(
            f"a {type(source).__name__} is no video.",
            "Give a path, an address or a camera's number. For your own frames, call detect().",
        )
    text = f"camera:{source}" if isinstance(source, int) else os.fspath(source)
    footage = live_source(text) or Video(Path(text))
    if isinstance(footage, Video) and not exists(footage.path):
        raise missing_file(footage.path, "a video")
    require_pyav(footage)
    return footage


def detect_frames(
    footage: Footage, detect: Callable[[Pixels], list[Detection]], tracker: Tracker | None
) -> Generator[VideoFrame]:
    with closing(frames_of(footage, lambda: False)) as frames:
        for frame in frames:
            shown = frame.as_shown()
            found = in_stored_pixels(detect(shown), shown, frame.pixels)
            found = tracker.update(found) if tracker else found
            yield VideoFrame(frame.number, float(frame.time), frame.pixels, found)


def in_stored_pixels(found: Sequence[Detection], shown: Pixels, stored: Pixels) -> list[Detection]:
    """The network sees a frame with pixels that are not square as a player shows it."""
    if shown is stored:
        return list(found)
    scales = np.tile(np.divide(stored.shape[1::-1], shown.shape[1::-1]), 2)
    return [replace(one, xyxy=tuple((scales * one.xyxy).tolist())) for one in found]

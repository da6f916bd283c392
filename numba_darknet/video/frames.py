"""Turning what FFmpeg decodes into upright RGB pictures with times."""

from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.sidedata.sidedata import Type
from av.video.reformatter import Interpolation, VideoReformatter
from numpy.typing import NDArray
from PIL import Image

from numba_darknet.errors import Place
from numba_darknet.formats import limits

_USUAL_RATE = Fraction(25)
# By the signs of a display matrix's upper left 2 x 2 entries.
_UPRIGHT = {
    (-1, 0, 0, 1): Image.Transpose.FLIP_LEFT_RIGHT,
    (-1, 0, 0, -1): Image.Transpose.ROTATE_180,
    (1, 0, 0, -1): Image.Transpose.FLIP_TOP_BOTTOM,
    (0, 1, 1, 0): Image.Transpose.TRANSPOSE,
    (0, 1, -1, 0): Image.Transpose.ROTATE_270,
    (0, -1, -1, 0): Image.Transpose.TRANSVERSE,
    (0, -1, 1, 0): Image.Transpose.ROTATE_90,
}


@dataclass(frozen=True)
class Track:
    """What the frames of one video share, and its annotated copy keeps."""

    rate: Fraction
    time_base: Fraction
    origin: Fraction  # the source's time that counts as 0
    pixel_aspect: Fraction
    primaries: int
    transfer: int
    length: int | None  # in frames; it may be an estimate
    sound: Path | None  # the file that holds its audio


@dataclass(frozen=True)
class Frame:
    number: int  # from 1; a camera's dropped frames leave gaps
    time: Fraction  # in seconds
    duration: Fraction
    pixels: NDArray[np.uint8]
    track: Track


class Converter:
    """For the frames of one stream, of which `first` tells how they are to be turned."""

    def __init__(self, first: av.VideoFrame, place: Place) -> None:
        signs = _display_signs(first)
        self.sideways = signs in _UPRIGHT and signs[0] == 0
        self._turn, self._place = _UPRIGHT.get(signs), place
        self._reformatter = VideoReformatter()

    def pixels(self, frame: av.VideoFrame) -> NDArray[np.uint8]:
        limits.PICTURE_PIXELS.check(frame.width * frame.height, self._place)
        rgb = self._reformatter.reformat(
            frame, format="rgb24", interpolation=Interpolation.BILINEAR, threads=1
        ).to_ndarray()
        if self._turn is not None:
            return np.asarray(Image.fromarray(rgb).transpose(self._turn))
        return np.ascontiguousarray(rgb, np.uint8)


def frame_rate(stream: av.VideoStream) -> Fraction:
    return stream.average_rate or stream.guessed_rate or _USUAL_RATE


def pixel_aspect(stream: av.VideoStream, sideways: bool) -> Fraction:
    aspect = stream.sample_aspect_ratio or Fraction(1)
    return 1 / aspect if sideways else aspect


def _display_signs(frame: av.VideoFrame) -> tuple[int, int, int, int]:
    matrix = frame.side_data.get(Type.DISPLAYMATRIX)
    if matrix is None:
        return 1, 0, 0, 1
    corner = np.frombuffer(bytes(matrix), np.int32)[[0, 1, 3, 4]].astype(float)
    a, b, c, d = np.rint(corner / (np.abs(corner).max() or 1)).astype(int).tolist()
    return a, b, c, d

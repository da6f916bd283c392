"""Turning what FFmpeg decodes into upright RGB pictures with times."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import av
import numpy as np
from av.sidedata.sidedata import Type
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray
from PIL import Image

from numba_darknet.errors import Place
from numba_darknet.formats import limits
from numba_darknet.video.colour import colour_tags, to_rgb

_USUAL_RATE = Fraction(25)
_MOST_SQUEEZE = 8  # a pixel aspect beyond this is a fault of the file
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

    place: Place
    rate: Fraction
    time_base: Fraction
    pixel_aspect: Fraction
    primaries: int
    transfer: int
    length: int | None = None  # in frames; it may be an estimate
    sound: av.AudioCodecContext | None = None  # the decoder of its audio
    is_live: bool = False


class SoundPacket(NamedTuple):
    time: Fraction | None  # in seconds; None if it just follows the one before
    packet: "av.Packet[av.AudioStream]"


@dataclass(frozen=True)
class Frame:
    number: int  # from 1; a camera's dropped frames leave gaps
    time: Fraction  # in seconds
    duration: Fraction
    pixels: NDArray[np.uint8]
    track: Track
    sound: Sequence[SoundPacket] = ()  # what was read with it, which may belong a little later

    def as_shown(self) -> NDArray[np.uint8]:
        """With square pixels, since a DVD or a recorder may store its pictures squeezed."""
        aspect, (height, width) = self.track.pixel_aspect, self.pixels.shape[:2]
        if aspect == 1 or not 1 / _MOST_SQUEEZE <= aspect <= _MOST_SQUEEZE:
            return self.pixels
        size = (round(width * aspect), height) if aspect > 1 else (width, round(height / aspect))
        return np.asarray(Image.fromarray(self.pixels).resize(size, Image.Resampling.BILINEAR))


class Converter:
    """For the frames of one stream, of which `first` tells how they are to be turned."""

    def __init__(self, first: av.VideoFrame, place: Place) -> None:
        signs = _display_signs(first)
        self._sideways = signs in _UPRIGHT and signs[0] == 0
        self._turn, self._place = _UPRIGHT.get(signs), place
        self._reformatter = VideoReformatter()
        self._colours = colour_tags(first)

    def track(self, rate: Fraction, time_base: Fraction, stored_aspect: Fraction | None) -> Track:
        aspect = stored_aspect or Fraction(1)
        aspect = 1 / aspect if self._sideways else aspect
        return Track(self._place, rate, time_base, aspect, *self._colours)

    def pixels(self, frame: av.VideoFrame) -> NDArray[np.uint8]:
        limits.PICTURE_PIXELS.check(frame.width * frame.height, self._place)
        try:
            rgb = to_rgb(frame, self._reformatter)
        except av.FFmpegError:
            raise self._place.error(
                "FFmpeg cannot convert its colours to RGB.", "Convert the video to BT.709."
            ) from None
        return rgb if self._turn is None else np.asarray(Image.fromarray(rgb).transpose(self._turn))


def frame_rate(stream: av.VideoStream) -> Fraction:
    return stream.average_rate or stream.guessed_rate or _USUAL_RATE


def _display_signs(frame: av.VideoFrame) -> tuple[int, int, int, int]:
    matrix = frame.side_data.get(Type.DISPLAYMATRIX)
    if matrix is None:
        return 1, 0, 0, 1
    corner = np.frombuffer(bytes(matrix), np.int32)[[0, 1, 3, 4]].astype(float)
    a, b, c, d = np.rint(corner / (np.abs(corner).max() or 1)).astype(int).tolist()
    return a, b, c, d

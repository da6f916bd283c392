"""The annotated copy of a video: the same times, size and colours, and its sound."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter
from numpy.typing import NDArray

from numba_darknet.errors import Place
from numba_darknet.formats.files import StrPath
from numba_darknet.formats.growing import GrowingFile
from numba_darknet.video.frames import Frame
from numba_darknet.video.sound import SoundWriter


class _Kind(NamedTuple):
    container: str
    codec: str
    sound_codec: str


_KINDS = {
    ".mp4": _Kind("mp4", "h264", "aac"),
    ".m4v": _Kind("mp4", "h264", "aac"),
    ".mov": _Kind("mov", "h264", "aac"),
    ".mkv": _Kind("matroska", "h264", "aac"),
    ".avi": _Kind("avi", "mpeg4", "pcm_s16le"),
    ".webm": _Kind("webm", "libvpx-vp9", "libopus"),
}
# Quick settings, since the encoder shares the cores with the network.
_SETTINGS = {
    "h264": {"preset": "ultrafast", "crf": "21", "x264-params": "cabac=1:deblock=0,0"},
    "mpeg4": {"flags": "+qscale", "global_quality": "354", "qmin": "3", "qmax": "3"},
    "libvpx-vp9": {"deadline": "realtime", "cpu-used": "8", "crf": "30", "b": "0"},
}
# Each second is written as a piece that plays without an index. Closing makes an MP4 a plain one.
_IN_FRAGMENTS = {"movflags": "hybrid_fragmented", "frag_duration": "1000000"}
_IN_CLUSTERS = {"cluster_time_limit": "1000"}
_AS_IT_COMES = {
    "mp4": _IN_FRAGMENTS,
    "mov": _IN_FRAGMENTS,
    "matroska": _IN_CLUSTERS,
    "webm": _IN_CLUSTERS,
    "avi": {},
}
_MOST_AVI_TICKS = 65_535  # per second, in MPEG-4


def check_video_name(path: Path) -> None:
    if path.suffix.lower() not in _KINDS:
        raise Place(path).error(
            "this kind of video cannot be written.", f"End its name with {', '.join(_KINDS)}."
        )


class _Recording(GrowingFile):
    """For what cannot be made again: nothing discards it or later replaces it."""

    @contextmanager
    def _open(self, path: StrPath) -> Iterator[IO[bytes]]:
        try:
            with Path(path).open("wb", buffering=0) as file:
                yield file
        except OSError as error:
            raise Place(Path(path)).error(
                f"cannot be written: {error.strerror}. What was recorded until now is kept.",
                "Choose a folder that is writable and has free space.",
            ) from None


class VideoWriter:
    """A file's copy appears under its name on `close`, with the frames so far.

    A live source's recording has its name from the start, and can be played however it ends.
    """

    def __init__(self, path: Path, first: Frame) -> None:
        self._path = path
        self._file = _Recording(path) if first.track.is_live else GrowingFile(path)
        self._reformatter = VideoReformatter()
        self._last_tick = -1
        self._sound: SoundWriter | None = None
        self._opened = ExitStack()
        kind, track = _KINDS[path.suffix.lower()], first.track
        self._time_base = track.time_base
        if kind.container == "avi":  # it has a slot for every tick
            self._time_base = (1 / track.rate).limit_denominator(_MOST_AVI_TICKS)
        options = _AS_IT_COMES[kind.container] | {"flush_packets": "1"} if track.is_live else {}
        with self._writing():
            self._container = av.open(self._file.handle, "w", kind.container, options)
            self._opened.callback(self._container.close)
            self._stream = self._add_pictures(kind.codec, first)
            if track.sound:
                self._sound = SoundWriter(
                    track.sound, self._container, kind.sound_codec, track.place
                )

    def add(self, frame: Frame, drawn: Callable[[], NDArray[np.uint8]]) -> None:
        """`drawn` gives the frame's picture, for which it may have to wait."""
        if not self._file.is_open:  # an earlier frame has failed, and told why
            return
        with self._writing():
            stream = self._stream
            picture = self._reformatter.reformat(
                av.VideoFrame.from_numpy_buffer(drawn(), "rgb24"),
                stream.width,
                stream.height,
                stream.pix_fmt,
                dst_colorspace=Colorspace.ITU709,
                dst_color_range=ColorRange.MPEG,
                threads=1,
            )
            self._last_tick = max(round(frame.time / self._time_base), self._last_tick + 1)
            picture.pts, picture.time_base = self._last_tick, self._time_base
            picture.duration = max(round(frame.duration / self._time_base), 1)
            self._container.mux(stream.encode(picture))
            if self._sound:
                self._sound.write(frame.sound, until=frame.time + frame.duration)

    def close(self) -> None:
        if self._file.is_open:
            with self._writing():
                self._container.mux(self._stream.encode(None))
                if self._sound:
                    self._sound.finish()
                self._opened.close()
            self._file.close()

    def _add_pictures(self, codec: str, first: Frame) -> av.VideoStream:
        track = first.track
        rate = track.rate.limit_denominator(_MOST_AVI_TICKS)
        stream = self._container.add_stream(codec, rate, dict(_SETTINGS[codec]))
        assert isinstance(stream, av.VideoStream)
        stream.height, stream.width = first.pixels.shape[:2]
        # H.264's usual form stores colour for blocks of 2 x 2 pixels.
        odd = codec == "h264" and (stream.width % 2 or stream.height % 2)
        stream.pix_fmt = "yuv444p" if odd else "yuv420p"
        context = stream.codec_context
        stream.time_base = context.time_base = self._time_base
        context.sample_aspect_ratio = track.pixel_aspect
        context.colorspace, context.color_range = Colorspace.ITU709, ColorRange.MPEG
        context.color_primaries, context.color_trc = track.primaries, track.transfer
        context.thread_type = "AUTO"
        return stream

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with self._file.writing():
            try:
                yield
            except Exception as error:
                with suppress(av.FFmpegError, OSError):
                    self._opened.close()
                if isinstance(error, av.FFmpegError) and not isinstance(error, OSError):
                    raise Place(self._path).error(
                        f"FFmpeg cannot encode this video: {error.strerror}.",
                        "To get the results without it, add --no-draw --json FILE.",
                    ) from None
                raise

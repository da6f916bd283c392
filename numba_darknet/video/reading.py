"""Every frame of a video file, in order."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer

from numba_darknet.errors import Place
from numba_darknet.formats.files import open_input
from numba_darknet.formats.sniff import HEAD_BYTES, refuse_other_kinds
from numba_darknet.video.frames import Converter, Frame, Track, frame_rate, pixel_aspect

_REPLACE = "Replace it or leave it out."
# A playlist under a video's name would otherwise make FFmpeg open the addresses in it.
_ONLY_THIS_FILE = {"protocol_whitelist": "none"}
_END_SLACK = Fraction(1, 4)  # seconds by which a whole file may fall short of its stated length


def read_video(path: Path) -> Generator[Frame]:
    """A damaged file gives all the frames that can be decoded, and then its error."""
    with open_video(path) as container:
        yield from read_container(container, Place(path), sound=path)


@contextmanager
def open_video(path: Path) -> Iterator[InputContainer]:
    place = Place(path)
    with open_input(path, "a video") as (file, size):
        if not size:
            raise place.error("the file is empty.", _REPLACE)
        try:
            container = av.open(
                file,
                "r",
                container_options=_ONLY_THIS_FILE,
                metadata_errors="replace",
                buffer_size=1 << 18,
            )
        except (av.FFmpegError, OSError):
            file.seek(0)
            refuse_other_kinds(file.read(HEAD_BYTES), place, "a video")
            raise place.error("this is not a video, or it is cut short.", _REPLACE) from None
        with container:
            yield container


def video_stream(container: InputContainer, place: Place) -> av.VideoStream:
    for stream in container.streams.video:
        if not stream.disposition & av.stream.Disposition.attached_pic:  # a song's cover
            if stream.codec_context is None:
                raise place.error("FFmpeg cannot decode its pictures.", "Convert it to H.264.")
            return stream
    raise place.error("it holds no video track.", _REPLACE)


def read_container(container: InputContainer, place: Place, sound: Path | None) -> Iterator[Frame]:
    stream = video_stream(container, place)
    stream.thread_type = "AUTO"
    rate, time_base = frame_rate(stream), stream.time_base or Fraction(1, 90_000)
    origin = Fraction(max(container.start_time or 0, 0), av.time_base)
    decoding = _Decoding(container, stream)
    last: Frame | None = None
    for number, decoded in enumerate(decoding.frames(), start=1):
        if last is None:
            converter = Converter(decoded, place)
            track = Track(
                rate,
                time_base,
                origin,
                pixel_aspect(stream, converter.sideways),
                decoded.color_primaries,
                decoded.color_trc,
                stream.frames or round((container.duration or 0) * rate / av.time_base) or None,
                sound if container.streams.audio else None,
            )
            # AVI has only the times of decoding, which reordered frames make start late.
            by_decoding = container.format.name == "avi"
            start = (decoded.dts or 0) * time_base if by_decoding else origin
        ticks = decoded.dts if by_decoding else decoded.pts
        time = None if ticks is None else max(ticks * time_base - start, Fraction(0))
        if time is None or (last and time <= last.time):  # a bare stream, or a clock that was reset
            time = last.time + last.duration if last else Fraction(0)
        duration = (decoded.duration or 0) * time_base or 1 / rate
        last = Frame(number, time, duration, converter.pixels(decoded), track)
        yield last
    if decoding.damaged or last is None:
        raise place.error(
            f"the video is truncated or damaged: {last.number if last else 0:,} frames "
            "could be decoded.",
            _REPLACE,
        )


class _Decoding:
    """FFmpeg passes over most damage in silence, so this looks out for its signs."""

    def __init__(self, container: InputContainer, stream: av.VideoStream) -> None:
        self._container, self._stream = container, stream
        self.damaged = False

    def frames(self) -> Iterator[av.VideoFrame]:
        end = Fraction(0)
        try:
            for packet in self._container.demux():
                ticks = packet.dts if packet.pts is None else packet.pts
                if ticks is not None:
                    end = max(end, (ticks + (packet.duration or 0)) * packet.time_base)
                if packet.stream.index == self._stream.index and packet.size:
                    self.damaged |= packet.is_corrupt
                    yield from self._decode(packet)
        except av.FFmpegError:
            self.damaged = True
        yield from self._decode(None)
        self.damaged |= end + _END_SLACK + 1 / frame_rate(self._stream) < self._stated_seconds()

    def _decode(self, packet: "av.Packet[Any] | None") -> list[av.VideoFrame]:
        try:
            frames = self._stream.codec_context.decode(packet)
        except av.FFmpegError:
            self.damaged = True
            return []
        self.damaged |= any(frame.is_corrupt for frame in frames)
        return frames

    def _stated_seconds(self) -> Fraction:
        """0 for the formats whose length FFmpeg only guesses."""
        kind, stream = self._container.format.name, self._stream
        if kind == "avi" and stream.time_base:
            return stream.frames * stream.time_base
        if kind.startswith(("mov", "matroska")):
            return Fraction(self._container.duration or 0, av.time_base)
        return Fraction(0)

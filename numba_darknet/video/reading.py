"""Every frame of a video file, in order."""

from collections.abc import Generator, Iterator
from dataclasses import replace
from fractions import Fraction
from itertools import takewhile
from pathlib import Path
from typing import Any, BinaryIO

import av
from av.container import InputContainer

from numba_darknet.errors import Place
from numba_darknet.formats.files import open_input
from numba_darknet.formats.sniff import HEAD_BYTES, refuse_other_kinds
from numba_darknet.video.frames import Converter, Frame, frame_rate
from numba_darknet.video.timeline import Timeline

Packets = Iterator["av.Packet[Any]"]

_REPLACE = "Replace it or leave it out."
# Joined MPEG-TS clips may number their tracks differently.
JOINING = {"merge_pmt_versions": "1"}
_JOINABLE = "mpegts", "mpeg", "hls"
_JOIN_PACKETS = 2
# A playlist under a video's name would otherwise make FFmpeg open the addresses in it.
_ONLY_THIS_FILE = {"protocol_whitelist": "none"}
_END_SLACK = Fraction(1, 4)  # seconds by which a whole file may fall short of its stated length


def read_video(path: Path) -> Generator[Frame]:
    """A damaged file gives all the frames that can be decoded, and then its error."""
    place = Place(path)
    with open_input(path, "a video") as (file, size):
        if not size:
            raise place.error("the file is empty.", _REPLACE)
        with open_file(file, place) as container:
            yield from read_container(container, packets_of(container), place)


def open_file(file: BinaryIO, place: Place) -> InputContainer:
    try:
        return av.open(
            file,
            "r",
            container_options=_ONLY_THIS_FILE | JOINING,
            metadata_errors="replace",
            buffer_size=1 << 18,
        )
    except (av.FFmpegError, OSError):
        file.seek(0)
        refuse_other_kinds(file.read(HEAD_BYTES), place, "a video")
        raise place.error("this is not a video, or it is cut short.", _REPLACE) from None


def video_stream(container: InputContainer, place: Place) -> av.VideoStream:
    for stream in container.streams.video:
        if not stream.disposition & av.stream.Disposition.attached_pic:  # a song's cover
            if stream.codec_context is None:
                raise place.error("FFmpeg cannot decode its pictures.", "Convert it to H.264.")
            return stream
    raise place.error("it holds no video track.", _REPLACE)


def packets_of(container: InputContainer) -> Packets:
    # PyAV ends with an empty packet per stream, and fails there if a stream has appeared midway.
    return takewhile(lambda packet: packet.size or packet.pos is not None, container.demux())


def read_container(container: InputContainer, packets: Packets, place: Place) -> Generator[Frame]:
    stream = video_stream(container, place)
    stream.thread_type = "AUTO"
    rate, time_base = frame_rate(stream), stream.time_base or Fraction(1, 90_000)
    origin = Fraction(max(container.start_time or 0, 0), av.time_base)
    timeline = Timeline(origin, rate, container.format.name in _JOINABLE)
    decoding = _Decoding(container, stream, timeline)
    if container.streams.audio and not decoding.sound_decoder:
        place.warn("FFmpeg cannot decode its sound, so a copy of it has none.")
    last: Frame | None = None
    for number, decoded in enumerate(decoding.frames(packets), start=1):
        if last is None:
            converter = Converter(decoded, place)
            length = stream.frames or round((container.duration or 0) * rate / av.time_base)
            track = converter.track(rate, time_base, stream.sample_aspect_ratio)
            track = replace(track, length=length or None, sound=decoding.sound_decoder)
            # AVI has only the times of decoding, which reordered frames make start late.
            by_decoding = container.format.name == "avi"
            start = (decoded.dts or 0) * time_base if by_decoding else origin
        else:
            # Each frame waits for the next, so that the last can take the rest of the sound.
            yield replace(last, sound=timeline.take_sound(is_last=False))
        ticks = decoded.dts if by_decoding else decoded.pts
        time = None if ticks is None else max(ticks * time_base - start, Fraction(0))
        if time is None or (last and time <= last.time):  # a bare stream, or a damaged time
            time = last.time + last.duration if last else Fraction(0)
        duration = (decoded.duration or 0) * time_base or 1 / rate
        last = Frame(number, time, duration, converter.pixels(decoded), track)
    if last:
        yield replace(last, sound=timeline.take_sound(is_last=True))
    decodable = f"{last.number if last else 0:,} frames could be decoded"
    if decoding.cut_off:
        raise place.error(f"the reading broke off: {decodable}.", "Check the connection or disk.")
    if decoding.damaged or last is None:
        raise place.error(f"the video is truncated or damaged: {decodable}.", _REPLACE)


class _Decoding:
    """FFmpeg passes over most damage in silence, so this looks out for its signs."""

    def __init__(
        self, container: InputContainer, stream: av.VideoStream, timeline: Timeline
    ) -> None:
        self._container, self._stream, self._timeline = container, stream, timeline
        self._sound = next((one for one in container.streams.audio if one.codec_context), None)
        self.sound_decoder = self._sound.codec_context if self._sound else None
        self.damaged = self.cut_off = False
        self._since_corrupt: int | None = None  # packets

    def frames(self, packets: Packets) -> Iterator[av.VideoFrame]:
        end = Fraction(0)
        try:
            for packet in packets:
                ticks = packet.dts if packet.pts is None else packet.pts
                if ticks is not None:
                    end = max(end, (ticks + (packet.duration or 0)) * packet.time_base)
                if packet.stream.index == self._stream.index and packet.size:
                    self._note_corruption(packet)
                    self._timeline.shift_picture(packet)
                    yield from self._decode(packet)
                elif packet.stream is self._sound and packet.size:
                    self._timeline.add_sound(packet)
        except (OSError, av.ExitError):
            self.cut_off = True
        except av.FFmpegError:
            self.damaged = True
        yield from self._decode(None)
        self.damaged |= self._since_corrupt is not None
        self.damaged |= end + _END_SLACK + 1 / frame_rate(self._stream) < self._stated_seconds()

    def _note_corruption(self, packet: "av.Packet[Any]") -> None:
        """A join resets MPEG-TS's packet counters, for which FFmpeg calls a whole packet corrupt.

        So a key frame that follows at once excuses it. The decoder still tells of real damage.
        """
        if self._since_corrupt is not None:
            self._since_corrupt += 1
            if packet.is_keyframe and self._container.format.name == "mpegts":
                self.damaged |= self._since_corrupt > _JOIN_PACKETS
                self._since_corrupt = None
        if packet.is_corrupt and self._since_corrupt is None:
            self._since_corrupt = 0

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

"""Carrying a video's first audio track over to its annotated copy."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from fractions import Fraction

import av
from av.container import OutputContainer

from numba_darknet.errors import Place
from numba_darknet.video.frames import Track
from numba_darknet.video.reading import open_video

_CONVERTED_RATE = 48_000


class SoundCopier:
    """Reads the source on its own, in step with the pictures, so that no sound piles up."""

    def __init__(
        self, track: Track, output: OutputContainer, codecs: Sequence[str], opened: ExitStack
    ) -> None:
        assert track.sound
        self._place, self._output, self._origin = Place(track.sound), output, track.origin
        source = opened.enter_context(open_video(track.sound))
        stream = source.streams.audio[0]
        self._reached = Fraction(0)
        self._packets: Iterator[av.Packet[av.AudioStream]] = iter(())
        self._converting = False
        if stream.codec_context is None:
            self._place.warn("FFmpeg cannot decode its sound, so the copy has none.")
            return
        self._packets = source.demux(stream)
        if stream.codec_context.codec.canonical_name in codecs:
            self._stream = output.add_stream_from_template(stream)
        else:
            layout = "mono" if stream.channels == 1 else "stereo"
            converted = output.add_stream(codecs[0], _CONVERTED_RATE, layout=layout)
            assert isinstance(converted, av.AudioStream)
            self._stream, self._converting = converted, True

    def copy_until(self, seconds: Fraction) -> None:
        try:
            while self._reached < seconds and (packet := next(self._packets, None)) is not None:
                if packet.pts is not None and packet.size:
                    self._copy(packet, packet.pts - round(self._origin / packet.time_base))
        except av.FFmpegError as error:
            if isinstance(error, OSError):
                raise
            self._packets = iter(())
            self._place.warn(f"its sound is damaged, and ends at {float(self._reached):.1f} s.")

    def finish(self) -> None:
        if self._converting:
            self._output.mux(self._stream.encode(None))

    def _copy(self, packet: "av.Packet[av.AudioStream]", tick: int) -> None:
        packet.pts = packet.dts = tick
        end = (tick + (packet.duration or 0)) * packet.time_base
        if self._converting:
            for frame in packet.decode():
                self._output.mux(self._stream.encode(frame))
        else:
            packet.stream = self._stream
            self._output.mux(packet)
        self._reached = end

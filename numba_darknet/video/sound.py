"""Carrying a video's first audio track over to its annotated copy.

The sound is always decoded and encoded again. Its packets cannot simply be copied, because the
source may change its channels or its rate, or repeat its times, and the copy's format may not.
"""

from collections import deque
from collections.abc import Iterable
from fractions import Fraction

import av
import numpy as np
from av.container import OutputContainer

from numba_darknet.errors import Place
from numba_darknet.video.frames import SoundPacket

_RATE = 48_000
_SLACK = _RATE // 20  # samples by which a packet may miss its time and still just follow on


class SoundWriter:
    """Whatever is wrong with the source, the encoder gets one format and an unbroken clock."""

    def __init__(
        self, decoder: av.AudioCodecContext, output: OutputContainer, codec: str, source: Place
    ) -> None:
        self._decoder, self._output, self._source = decoder, output, source
        self._layout = av.AudioLayout("mono" if decoder.channels == 1 else "stereo")
        stream = output.add_stream(codec, _RATE, layout=self._layout.name)
        assert isinstance(stream, av.AudioStream)
        self._stream = stream
        self._waiting: deque[SoundPacket] = deque()
        self._resampler, self._form = self._new_resampler(), ("", "", 0)
        self._written = 0  # samples
        self._first_damage: float | None = None

    def write(self, packets: Iterable[SoundPacket], until: Fraction) -> None:
        """Packets that start after `until` wait for a later call."""
        self._waiting += packets
        while self._waiting and (self._waiting[0].time or 0) < until:
            time, packet = self._waiting.popleft()
            try:
                sounds = self._decode(packet)
            except (av.FFmpegError, ValueError):
                if self._first_damage is None:
                    self._first_damage = self._written / _RATE
                continue
            if time is not None and sounds:
                early = self._written - round(time * _RATE)
                if early > _SLACK:
                    continue
                if early < -_SLACK:
                    self._pause(-early)
            for sound in sounds:
                self._encode(sound)

    def finish(self) -> None:
        self._output.mux(self._stream.encode(None))
        if self._first_damage is not None:
            self._source.warn(
                f"its sound is damaged, first at {self._first_damage:.1f} s. "
                "The copy is silent in those places."
            )

    def _new_resampler(self) -> av.AudioResampler:
        # Integers, because damaged floats may be NaN, which an encoder refuses.
        return av.AudioResampler("s16", self._layout, _RATE, threads=1)

    def _decode(self, packet: "av.Packet[av.AudioStream]") -> list[av.AudioFrame]:
        sounds = []
        for frame in self._decoder.decode(packet):
            form = frame.format.name, frame.layout.name, frame.sample_rate
            if form != self._form:
                self._resampler, self._form = self._new_resampler(), form
            frame.pts = None
            sounds += self._resampler.resample(frame)
        return sounds

    def _pause(self, samples: int) -> None:
        for start in range(0, samples, _RATE):
            count = min(samples - start, _RATE) * self._layout.nb_channels
            silence = av.AudioFrame.from_ndarray(
                np.zeros((1, count), np.int16), "s16", self._layout
            )
            silence.sample_rate = _RATE
            self._encode(silence)

    def _encode(self, sound: av.AudioFrame) -> None:
        sound.pts, sound.time_base = self._written, Fraction(1, _RATE)
        self._written += sound.samples
        self._output.mux(self._stream.encode(sound))

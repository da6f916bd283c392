"""One clock for a video's pictures and sound, even where the file's own clock jumps.

Clips that were joined byte by byte, as cameras and `cat` do with MPEG-TS, each bring their own
times. Here every clip is moved to where the one before it ends.
"""

from collections import deque
from fractions import Fraction
from typing import Any

import av

from numba_darknet.video.frames import SoundPacket

_LONGEST_PAUSE = 10  # seconds; in a format that allows jumps, a longer one is a join
_MOST_WAITING = 200  # packets of sound that wait for the pictures of their clip


class Timeline:
    def __init__(self, origin: Fraction, rate: Fraction, may_jump_ahead: bool) -> None:
        """`origin` is the time in the file that counts as 0."""
        self._origin, self._frame_seconds, self._may_jump_ahead = origin, 1 / rate, may_jump_ahead
        self._shift = self._sound_shift = Fraction(0)
        self._last_decoded: Fraction | None = None
        self._end = origin  # of the pictures so far, after shifting
        self._sound_start: Fraction | None = None  # of the last packet, before shifting
        self._waiting: deque[av.Packet[Any]] = deque()

    def shift_picture(self, packet: "av.Packet[Any]") -> None:
        """Changes the packet's times, before it is decoded."""
        if packet.dts is None or packet.pts is None:
            return
        decoded, shown = packet.dts * packet.time_base, packet.pts * packet.time_base
        if self._last_decoded is not None:
            step = decoded - self._last_decoded
            back = step < (0 if packet.is_keyframe else -1)
            pause = max(Fraction(_LONGEST_PAUSE), 2 * self._frame_seconds)
            if back or (self._may_jump_ahead and step > pause):
                self._shift = self._end - shown
        self._last_decoded = decoded
        seconds = (packet.duration or 0) * packet.time_base or self._frame_seconds
        self._end = max(self._end, shown + self._shift + seconds)
        ticks = round(self._shift / packet.time_base)
        packet.pts, packet.dts = packet.pts + ticks, packet.dts + ticks

    def add_sound(self, packet: "av.Packet[Any]") -> None:
        self._waiting.append(packet)

    def take_sound(self, is_last: bool) -> list[SoundPacket]:
        """The sound that has come, with its times. A clip's may come before its pictures."""
        placed = []
        while self._waiting:
            packet = self._waiting[0]
            start = None if packet.pts is None else packet.pts * packet.time_base
            if start is not None and not self._follows_on(start):
                pictures_jumped = self._shift != self._sound_shift
                if not (pictures_jumped or is_last or len(self._waiting) > _MOST_WAITING):
                    break
                near = abs(start + self._shift - self._end) <= _LONGEST_PAUSE
                self._sound_shift = self._shift if near else self._end - start
            time = None if start is None else start + self._sound_shift - self._origin
            self._sound_start = self._sound_start if start is None else start
            placed.append(SoundPacket(time, self._waiting.popleft()))
        return placed

    def _follows_on(self, start: Fraction) -> bool:
        if self._sound_start is None:  # the first clips may be silent
            self._sound_shift = self._shift
            return True
        return 0 <= start - self._sound_start <= _LONGEST_PAUSE

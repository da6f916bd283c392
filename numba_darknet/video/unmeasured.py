"""A download of unknown length, which may be a file or a live stream.

Every frame is given for as long as the caller keeps up with the video's own pace, so it rarely
matters which of the two it is. Only if the caller falls behind is the server's pace looked at.
"""

import time
from collections import deque
from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from typing import Any, Self

import av
from av.container import InputContainer

from numba_darknet.errors import Place
from numba_darknet.video.frames import Frame, SoundPacket, frame_rate
from numba_darknet.video.reading import Packets, read_container, video_stream

_MOST_LAG = 1.0  # seconds
# A live server sends a few seconds at once, and then slows down to the video's own pace.
_WATCH_SECONDS = 1.0
_QUICK = 1.25  # seconds of video per second
_LONGEST_BURST = 60  # seconds of video
_MOST_WATCHED_BYTES = 2**27


def read_unmeasured(container: InputContainer, packets: Packets, place: Place) -> Generator[Frame]:
    arrivals = _Arrivals(video_stream(container, place), packets)
    with closing(read_container(container, arrivals, place)) as frames:
        if (first := next(frames, None)) is None:
            return
        track = replace(first.track, length=None, is_live=True)
        yield replace(first, track=track)  # the caller may have to compile, which is no lag
        timed = _with_lags((replace(frame, track=track) for frame in frames), arrivals)
        for frame, lag in timed:
            yield frame
            if lag > _MOST_LAG:
                break
        else:
            return
        if arrivals.is_file():
            yield from (frame for frame, _ in timed)
            return
        place.warn(
            "it arrives at the pace of a live stream, so frames are dropped to keep up with it. "
            "If it is a file, download it and give its path."
        )
        yield from _on_time(timed)


class _Arrivals:
    """The server's packets, and how long they have been waited for."""

    def __init__(self, stream: av.VideoStream, packets: Packets) -> None:
        self.waited = 0.0  # seconds
        self._stream, self._packets = stream, packets
        self._watched: deque[av.Packet[Any]] = deque()
        self._failure: av.FFmpegError | None = None

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> "av.Packet[Any]":
        if self._watched:
            return self._watched.popleft()
        if self._failure:
            raise self._failure
        start = time.monotonic()
        packet = next(self._packets)
        self.waited += time.monotonic() - start
        return packet

    def is_file(self) -> bool:
        """Reads ahead, and tells a file by its end or by its coming faster than it plays."""
        size, seconds, seconds_before, since = 0, 0.0, 0.0, time.monotonic()
        was_slow = False  # once may be a halt of the connection
        try:
            for packet in self._packets:
                self._watched.append(packet)
                size += packet.size
                if packet.stream.index == self._stream.index:
                    stated = (packet.duration or 0) * packet.time_base
                    seconds += stated or 1 / frame_rate(self._stream)
                if seconds > _LONGEST_BURST or size > _MOST_WATCHED_BYTES:
                    break
                if (waited := time.monotonic() - since) > _WATCH_SECONDS:
                    is_slow = seconds - seconds_before < _QUICK * waited
                    if is_slow and was_slow:
                        return False
                    was_slow, seconds_before, since = is_slow, seconds, time.monotonic()
        except av.FFmpegError as error:
            self._failure = error  # raised after the packets that came before it
        return True


def _with_lags(frames: Generator[Frame], arrivals: _Arrivals) -> Generator[tuple[Frame, float]]:
    """With each frame, the seconds by which reading has fallen behind the video's own pace."""
    lag, before, since = 0.0, None, time.monotonic()
    for frame in frames:
        step = float(frame.duration if before is None else frame.time - before)
        now, is_caught_up = time.monotonic(), arrivals.waited > step / 2
        lag = 0.0 if is_caught_up else max(lag + now - since - step, 0.0)
        arrivals.waited, before, since = 0.0, frame.time, now
        yield frame, lag


def _on_time(timed: Generator[tuple[Frame, float]]) -> Generator[Frame]:
    """Drops the late frames. Their sound goes with the next frame that is kept."""
    sound: list[SoundPacket] = []
    late, since = None, time.monotonic()
    for frame, lag in timed:
        sound += frame.sound
        late = frame
        # Where decoding alone is too slow, every frame is late.
        if lag <= frame.duration or time.monotonic() - since > _MOST_LAG:
            yield replace(frame, sound=sound)
            sound, late, since = [], None, time.monotonic()
    if late:
        yield replace(late, sound=sound)

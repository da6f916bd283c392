"""Cameras and network streams: always the newest frame, so that results never lag."""

import sys
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from itertools import chain

import av
from av.container import InputContainer

from numba_darknet.errors import Place
from numba_darknet.video.frames import Converter, Frame, frame_rate
from numba_darknet.video.reading import Packets, packets_of, video_stream
from numba_darknet.video.sources import Camera

PATIENCE = 10.0  # seconds without a frame
_GLANCE = 0.1  # seconds between looks at whether to stop
PLAYLISTS = "hls", "dash"
_LONGEST_STEP = 5.0  # seconds between a playlist's frames; more is a jump of its clock
_MILLISECOND = Fraction(1, 1000)


def read_camera(camera: Camera, stopped: Callable[[], bool]) -> Generator[Frame]:
    place = Place(str(camera))
    try:
        name, kind, options = _device(camera.number)
        container = av.open(name, "r", kind, options)
    except (av.FFmpegError, ValueError, IndexError) as error:
        raise place.error(
            f"cannot be opened: {getattr(error, 'strerror', None) or 'no such device'}.",
            "Check that it is plugged in, not in use, and that you may use it.",
        ) from None
    yield from read_live(container, packets_of(container), place, stopped)


def read_live(
    container: InputContainer, packets: Packets, place: Place, stopped: Callable[[], bool]
) -> Generator[Frame]:
    """Frames that come while the caller is busy are dropped. Times are those of arrival."""
    stream = video_stream(container, place)
    rate, aspect = frame_rate(stream), stream.sample_aspect_ratio
    receiver = _Receiver(container, stream, packets)
    try:
        converter = None
        while newest := receiver.take(stopped):
            number, milliseconds, decoded = newest
            if converter is None:
                converter, start = Converter(decoded, place), milliseconds
                track = replace(converter.track(rate, _MILLISECOND, aspect), is_live=True)
            seconds = (milliseconds - start) * _MILLISECOND
            yield Frame(number, seconds, 1 / rate, converter.pixels(decoded), track)
        if not stopped() and (receiver.trouble or converter is None):
            cause = receiver.trouble or "it ended at once"
            raise place.error(f"no more frames come: {cause}.", "Check its connection.")
    finally:
        receiver.stop()


def _device(number: int) -> tuple[str, str, dict[str, str]]:
    """FFmpeg's name for a camera, its input format, and that format's options."""
    system: str = sys.platform
    if system == "darwin":  # few cameras offer its default of 29.97 frames per second
        return f"{number}:none", "avfoundation", {"framerate": "30"}
    if system == "win32":
        devices = av.enumerate_input_devices("dshow")
        names = [device.name for device in devices if "video" in device.media_types]
        return f"video={names[number]}", "dshow", {}
    return f"/dev/video{number}", "v4l2", {}


class _Receiver:
    """Decodes every frame as it comes, since later ones build on it, and keeps only the last."""

    def __init__(self, container: InputContainer, stream: av.VideoStream, packets: Packets) -> None:
        self.trouble = ""
        self._newest: tuple[int, int, av.VideoFrame] | None = None
        self._changed = threading.Condition()
        self._ended = False
        # A daemon, because a read from a device that has hung cannot be interrupted.
        self._thread = threading.Thread(
            target=self._receive, args=(container, stream, packets), daemon=True
        )
        self._thread.start()

    def take(self, stopped: Callable[[], bool]) -> tuple[int, int, av.VideoFrame] | None:
        """The number, the millisecond of arrival and the frame; None at the end."""
        deadline = time.monotonic() + PATIENCE
        with self._changed:
            while not self._changed.wait_for(lambda: self._newest or self._ended, _GLANCE):
                if stopped():
                    return None
                if time.monotonic() > deadline:
                    self.trouble = _silent()
                    return None
            newest, self._newest = self._newest, None
            return newest

    def stop(self) -> None:
        self._ended = True
        self._thread.join(1)

    def _receive(self, container: InputContainer, stream: av.VideoStream, packets: Packets) -> None:
        with container:
            try:
                frames = self._decode(stream, packets)
                if container.format.name in PLAYLISTS:
                    frames = _paced(frames)
                for number, frame in enumerate(frames, start=1):
                    with self._changed:
                        self._newest = number, round(1000 * time.monotonic()), frame
                        self._changed.notify()
            except av.ExitError:
                self.trouble = _silent()
            except av.FFmpegError as error:
                self.trouble = str(error.strerror)  # its whole text names the address
            finally:
                with self._changed:
                    self._ended = True
                    self._changed.notify()

    def _decode(self, stream: av.VideoStream, packets: Packets) -> Iterator[av.VideoFrame]:
        for packet in chain(packets, [None]):
            if self._ended:
                return
            if packet is None or (packet.stream is stream and packet.size):
                with suppress(av.InvalidDataError):  # a stream may be joined between key frames
                    yield from stream.decode(packet)


def _silent() -> str:
    return f"it has been silent for {PATIENCE:g} seconds"


def _paced(frames: Iterator[av.VideoFrame]) -> Iterator[av.VideoFrame]:
    """A playlist sends seconds of video at once, of which all but the last frame would be lost."""
    due, before = time.monotonic(), None
    for frame in frames:
        if before is None or frame.time is None or not 0 <= frame.time - before <= _LONGEST_STEP:
            due = time.monotonic()
        else:
            due += frame.time - before
        before = frame.time
        time.sleep(max(due - time.monotonic(), 0))
        yield frame

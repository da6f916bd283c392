"""Cameras and network streams: always the newest frame, so that results never lag."""

import sys
import threading
import time
from collections.abc import Callable, Generator
from contextlib import suppress
from fractions import Fraction

import av
from av.container import InputContainer

from numba_darknet.errors import Place
from numba_darknet.video.frames import Converter, Frame, Track, frame_rate, pixel_aspect
from numba_darknet.video.reading import read_container, video_stream
from numba_darknet.video.sources import Camera, Stream

_PATIENCE = 10.0  # seconds without a frame
_GLANCE = 0.1  # seconds between looks at whether to stop
_MILLISECOND = Fraction(1, 1000)


def read_live(source: Camera | Stream, stopped: Callable[[], bool]) -> Generator[Frame]:
    """Frames that come while the caller is busy are dropped. Times are those of arrival."""
    place, container = Place(str(source)), _open(source)
    if isinstance(source, Stream) and container.duration:  # a file on a server can wait
        with container:
            yield from read_container(container, place, sound=None)
        return
    stream = video_stream(container, place)
    rate, aspects = frame_rate(stream), [pixel_aspect(stream, turned) for turned in (False, True)]
    receiver = _Receiver(container, stream)
    try:
        converter = None
        while newest := receiver.take(stopped):
            number, milliseconds, decoded = newest
            if converter is None:
                converter, start = Converter(decoded, place), milliseconds
                colours = decoded.color_primaries, decoded.color_trc
                aspect = aspects[converter.sideways]
                track = Track(rate, _MILLISECOND, Fraction(0), aspect, *colours, None, None)
            seconds = (milliseconds - start) * _MILLISECOND
            yield Frame(number, seconds, 1 / rate, converter.pixels(decoded), track)
        if not stopped() and (receiver.trouble or converter is None):
            cause = receiver.trouble or "it ended at once"
            raise place.error(f"no more frames come: {cause}.", "Check its connection.")
    finally:
        receiver.stop()


def _open(source: Camera | Stream) -> InputContainer:
    try:
        if isinstance(source, Stream):
            options = {"rtsp_flags": "prefer_tcp", "analyzeduration": "500000"}
            return av.open(source.address, "r", options=options, timeout=_PATIENCE)
        name, kind, options = _device(source.number)
        return av.open(name, "r", kind, options)
    except (av.FFmpegError, ValueError, IndexError) as error:
        raise Place(str(source)).error(
            f"cannot be opened: {getattr(error, 'strerror', None) or 'no such device'}.",
            "Check the address and the password."
            if isinstance(source, Stream)
            else "Check that it is plugged in, not in use, and that you may use it.",
        ) from None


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

    def __init__(self, container: InputContainer, stream: av.VideoStream) -> None:
        self.trouble = ""
        self._newest: tuple[int, int, av.VideoFrame] | None = None
        self._changed = threading.Condition()
        self._ended = False
        # A daemon, because a read from a device that has hung cannot be interrupted.
        self._thread = threading.Thread(target=self._receive, args=(container, stream), daemon=True)
        self._thread.start()

    def take(self, stopped: Callable[[], bool]) -> tuple[int, int, av.VideoFrame] | None:
        """The number, the millisecond of arrival and the frame; None at the end."""
        deadline = time.monotonic() + _PATIENCE
        with self._changed:
            while not self._changed.wait_for(lambda: self._newest or self._ended, _GLANCE):
                if stopped():
                    return None
                if time.monotonic() > deadline:
                    self.trouble = f"it has been silent for {_PATIENCE:g} seconds"
                    return None
            newest, self._newest = self._newest, None
            return newest

    def stop(self) -> None:
        self._ended = True
        self._thread.join(1)

    def _receive(self, container: InputContainer, stream: av.VideoStream) -> None:
        number = 0
        try:
            with container:
                for packet in container.demux(stream):
                    with suppress(av.InvalidDataError):  # a stream may be joined between key frames
                        for frame in packet.decode():
                            number += 1
                            with self._changed:
                                self._newest = number, round(1000 * time.monotonic()), frame
                                self._changed.notify()
                    if self._ended:
                        break
        except av.FFmpegError as error:
            self.trouble = str(error.strerror)
        finally:
            with self._changed:
                self._ended = True
                self._changed.notify()

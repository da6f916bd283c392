"""Opening an address, and telling a file on a server from a live stream.

A file can wait for the network, so it gives every frame. A live stream cannot.
"""

import errno
from collections.abc import Callable, Generator
from contextlib import ExitStack, closing
from itertools import chain
from tempfile import TemporaryFile, gettempdir
from typing import Any, Literal, NamedTuple

import av
from av.container import InputContainer

from numba_darknet.errors import Place
from numba_darknet.system.background import read_ahead
from numba_darknet.video import live
from numba_darknet.video.frames import Frame
from numba_darknet.video.reading import (
    JOINING,
    Packets,
    open_file,
    packets_of,
    read_container,
    video_stream,
)
from numba_darknet.video.sources import Stream
from numba_darknet.video.unmeasured import read_unmeasured

_WEB = "http", "https"
_MP4_STARTS = b"ftyp", b"mdat", b"wide", b"free"
_ENDLESS_SIZES = 2**31 - 1, 2**32 - 1  # which some cameras state, as they do absurd ones
_ABSURD_SIZE = 2**40


class _Opened(NamedTuple):
    container: InputContainer
    packets: Packets
    kind: Literal["file", "live", "unmeasured"]


def read_address(source: Stream, stopped: Callable[[], bool]) -> Generator[Frame]:
    place = Place(str(source))
    with ExitStack() as stack:
        if (opened := _open(source, place, stack, stopped)) is None:
            return
        container, packets, kind = opened
        if kind == "live":
            frames = live.read_live(container, packets, place, stopped)
        elif kind == "file":
            frames = read_ahead(read_container(stack.enter_context(container), packets, place))
        else:
            frames = read_unmeasured(stack.enter_context(container), packets, place)
        yield from stack.enter_context(closing(frames))


def _open(
    source: Stream, place: Place, stack: ExitStack, stopped: Callable[[], bool]
) -> _Opened | None:
    """None if the job was stopped meanwhile."""
    if (url := source.address.escaped()) is None:
        raise place.error(
            "this is not a valid address.", "Write it as SCHEME://USER:PASSWORD@HOST/PATH."
        )
    # FFmpeg's errors name the whole address, so none may leave here, not even as a cause.
    try:
        if source.address.scheme not in _WEB:
            container = _connect(url)
            return _Opened(
                container, packets_of(container), "file" if container.duration else "live"
            )
        return _open_web(url, place) or _download(url, place, stack, stopped)
    except av.ExitError:
        cause = f"no answer for {live.PATIENCE:g} seconds"
    except (av.FFmpegError, ValueError) as error:
        cause = getattr(error, "strerror", None) or "the address is not valid"
    raise place.error(
        f"cannot be opened: {cause}.",
        "Check the address and the password. In a password, write / as %2F, ? as %3F, # as %23 "
        "and % as %25.",
    )


def _connect(url: str, kind: str | None = None) -> InputContainer:
    options = {"rtsp_flags": "prefer_tcp", "analyzeduration": "500000"} | JOINING
    return av.open(url, "r", kind, options, metadata_errors="replace", timeout=live.PATIENCE)


def _open_web(url: str, place: Place) -> _Opened | None:
    """None for an MP4 whose index is at its end, on a server that cannot go back from there."""
    try:
        container = _connect(url)
    except (av.ExitError, av.InvalidDataError):
        if not _seems_to_end_in_its_index(url):
            raise
        return None
    stream, packets = video_stream(container, place), packets_of(container)
    kind, size = container.format.name.partition(",")[0], container.size or 0
    if kind in live.PLAYLISTS:  # the size is that of the list, and only a finished one has a length
        return _Opened(container, packets, "file" if container.duration else "live")
    if kind == "mpjpeg":
        return _Opened(container, packets, "live")
    is_measured = 0 < size < _ABSURD_SIZE and size not in _ENDLESS_SIZES
    packets = packets if is_measured else _to_the_hang_up(packets)
    if kind == "mov" and stream.frames:
        if start := _from_the_start(stream, packets):
            return _Opened(container, chain(start, packets), "file")
        container.close()
        return None
    # These formats state their length. For the others, FFmpeg's is a guess.
    if is_measured or (container.duration and kind in ("matroska", "flv", "avi")):
        return _Opened(container, packets, "file")
    return _Opened(container, packets, "unmeasured")


def _from_the_start(stream: av.VideoStream, packets: Packets) -> "list[av.Packet[Any]] | None":
    """The packets up to an MP4's first picture; None if the server cannot go back to that."""
    start = []
    try:
        for packet in packets:
            start.append(packet)
            if packet.stream.index == stream.index:
                return start if packet.pos == stream.index_entries[0].pos else None
    except av.FFmpegError:
        pass
    return None


def _seems_to_end_in_its_index(url: str) -> bool:
    """FFmpeg reads all of such an MP4 just to open it, which may have taken too long."""
    with _connect(url, "data") as raw:
        head = bytes(next(raw.demux(), b""))
    return head[4:8] in _MP4_STARTS and b"moov" not in head


def _download(
    url: str, place: Place, stack: ExitStack, stopped: Callable[[], bool]
) -> _Opened | None:
    with _connect(url, "data") as raw:
        blocks = packets_of(raw) if raw.size else _to_the_hang_up(packets_of(raw))
        try:
            file = stack.enter_context(TemporaryFile())  # noqa: SIM115
            for block in blocks:
                if stopped():
                    return None
                file.write(block)
            file.seek(0)
        except av.FFmpegError:
            raise place.error("the download broke off.", "Check the connection.") from None
        except OSError as error:
            raise place.error(
                f"it cannot be kept in {gettempdir()} while it is read: {error.strerror}.",
                "Set TMPDIR to a folder with room for it.",
            ) from None
    container = open_file(file, place)
    return _Opened(container, packets_of(container), "file")


def _to_the_hang_up(packets: Packets) -> Packets:
    """A server that states no size may mark the end by hanging up, which FFmpeg calls an error."""
    try:
        yield from packets
    except OSError as error:
        if error.errno != errno.EIO:
            raise

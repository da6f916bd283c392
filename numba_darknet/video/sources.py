"""Telling videos and cameras from pictures among a command's sources."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path, PurePosixPath

from numba_darknet.errors import Place
from numba_darknet.formats.addresses import Address
from numba_darknet.formats.files import exists
from numba_darknet.formats.sources import PICTURE_SUFFIX, find_pictures, is_video

_CAMERA = re.compile(r"camera|(?:camera:|/dev/video)([0-9]{1,4})")
_ADDRESS = re.compile(r"(?:rtsps?|rtmps?|https?|tcp|udp)://", re.I)


@dataclass(frozen=True)
class Video:
    path: Path

    def __str__(self) -> str:
        return str(self.path)


@dataclass(frozen=True)
class Camera:
    number: int

    def __str__(self) -> str:
        return f"camera:{self.number}"


@dataclass(frozen=True)
class Stream:
    address: Address

    def __str__(self) -> str:
        return str(self.address)


Footage = Video | Camera | Stream
Source = Path | Footage  # a bare path is a picture


def find_sources(texts: Sequence[str], out: Path | None = None) -> list[Source]:
    """In the order given. A folder or a wildcard gives its pictures, and then its videos."""
    sources: list[Source] = []
    for text in texts:
        if live := live_source(text, alone=len(texts) == 1):
            if len(texts) > 1:
                raise Place(str(live)).error(
                    "a camera or a stream cannot be mixed with other sources.",
                    "Give it a command of its own.",
                )
            return [live]
        paths = find_pictures([text], videos=find_spec("av") is not None, out=out)
        sources += [Video(path) if is_video(path) else path for path in paths]
    return sources


def live_source(text: str, alone: bool = True) -> Camera | Stream | None:
    """A bare number is a camera only as the sole source: among others it is likelier a slip."""
    if text.startswith("/dev/video") or not exists(Path(text)):
        if camera := _CAMERA.fullmatch(f"camera:{text}" if alone and text.isdecimal() else text):
            return Camera(int(camera[1] or 0))
        if _ADDRESS.match(text):
            parts = Address(text).parts()
            path = PurePosixPath(parts.rest.partition("?")[0] if parts else "")
            return None if PICTURE_SUFFIX.fullmatch(path.suffix) else Stream(Address(text))
    return None


def file_of(source: Source) -> Path | None:
    if isinstance(source, Video):
        return source.path
    return source if isinstance(source, Path) else None


def evenly(total: int, most: int) -> list[int]:
    """The middles of at most that many equal parts of `range(total)`."""
    count = min(total, most)
    return [(2 * part + 1) * total // (2 * count) for part in range(count)]


def require_pyav(footage: Footage) -> None:
    if find_spec("av") is None:
        raise Place(str(footage)).error(
            "videos and cameras need PyAV.",
            'In the project\'s folder, run: pip install ".[video]"',
        )

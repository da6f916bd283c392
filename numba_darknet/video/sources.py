"""Telling videos and cameras from pictures among a command's sources."""

import glob
import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path, PurePosixPath

from numba_darknet.errors import DarknetError, Place
from numba_darknet.formats.addresses import Address
from numba_darknet.formats.files import exists
from numba_darknet.formats.sources import PICTURE_SUFFIX, find_pictures, is_picture

_SUFFIX = re.compile(
    r"\.(mp4|m4v|mov|avi|mkv|webm|wmv|asf|flv|mpe?g|m?ts|m2ts|vob|3gp|ogv|mxf|y4m|h26[45]|hevc)",
    re.I,
)
_START = re.compile(rb"(?s)....ftyp(?!hei|mif|avif)|RIFF....AVI |\x1a\x45\xdf\xa3")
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


def find_sources(texts: Sequence[str]) -> list[Source]:
    """In the order given. A folder or a wildcard gives its videos only if it has no picture."""
    sources: list[Source] = []
    for text in texts:
        if live := live_source(text, alone=len(texts) == 1):
            if len(texts) > 1:
                raise Place(str(live)).error(
                    "a camera or a stream cannot be mixed with other sources.",
                    "Give it a command of its own.",
                )
            return [live]
        try:
            paths = find_pictures([text])
        except DarknetError:
            if not (paths := _videos_among(text)):
                raise
        sources += [Video(path) if _is_video(path) else path for path in paths]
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


def require_pyav(footage: Footage) -> None:
    if find_spec("av") is None:
        raise Place(str(footage)).error(
            "videos and cameras need PyAV.",
            'In the project\'s folder, run: pip install ".[video]"',
        )


def _videos_among(text: str) -> list[Path]:
    if exists(Path(text)):
        text = str(Path(glob.escape(text), "*"))
    matches = sorted(map(Path, glob.glob(text, recursive=True)))  # noqa: PTH207
    return [path for path in matches if not path.is_dir() and _is_video(path)]


def _is_video(path: Path) -> bool:
    """By its name, so that a broken video is reported as one; else by its first bytes."""
    if is_picture(path):
        return False
    if _SUFFIX.fullmatch(path.suffix):
        return True
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return bool(_START.match(file.read(12)))
    except (OSError, ValueError):
        return False

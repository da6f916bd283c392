"""Turning a command's sources (files, folders, wildcards, lists) into pictures."""

import glob
import re
from collections.abc import Iterable
from pathlib import Path

from numba_darknet.errors import Place
from numba_darknet.formats.files import StrPath, exists
from numba_darknet.formats.lists import scan_list
from numba_darknet.formats.spelling import is_hidden_file

PICTURE_SUFFIX = re.compile(r"\.(jpe?g|jfif|jp2|png|bmp|p[bgnp]m|gif|tiff?|webp|heic|avif)", re.I)
_LIST_SUFFIXES = (".txt", ".list", ".lst")
_PICTURE_STARTS = (b"\xff\xd8\xff", b"\x89PNG", b"II*\0", b"MM\0*")


def find_pictures(sources: Iterable[StrPath]) -> list[Path]:
    """In the order given. A named file is kept even if it is missing: reading it reports that."""
    pictures: list[Path] = []
    for source in sources:
        path = Path(source)
        if not exists(path):
            wild = any(mark in str(source) for mark in "*?[")
            pictures += _matching(str(source)) if wild else [path]
        elif path.is_dir():
            pictures += _in_folder(path)
        elif path.suffix.lower() in _LIST_SUFFIXES and not is_picture(path):
            pictures += scan_list(path)[0]
        else:
            pictures.append(path)
    return pictures


def _matching(pattern: str) -> list[Path]:
    matches = sorted(map(Path, glob.glob(pattern, recursive=True)))  # noqa: PTH207
    pictures = [path for path in matches if is_picture(path)]
    if not pictures:
        raise Place(pattern).error(
            "no picture matches this pattern.", f"Check it; the current folder is {Path.cwd()}."
        )
    return pictures


def _in_folder(folder: Path) -> list[Path]:
    try:
        files = sorted(path for path in folder.iterdir() if not is_hidden_file(path.name))
    except OSError as error:
        raise Place(folder).error(
            f"cannot be read: {error.strerror}.", "Check its permissions."
        ) from None
    pictures = [path for path in files if is_picture(path)]
    if not pictures:
        raise Place(folder).error(
            "this folder holds no pictures.", f"To search its subfolders, give '{folder}/**'."
        )
    return pictures


def is_picture(path: Path) -> bool:
    """By its name, so that a broken picture is reported; else by its first bytes."""
    try:
        if PICTURE_SUFFIX.fullmatch(path.suffix):
            return not path.is_dir()
        if not path.is_file():
            return False
        with path.open("rb") as file:
            head = file.read(12)
    except OSError:
        return False
    is_bmp = head.startswith(b"BM") and head[6:10] == bytes(4)
    return head.startswith(_PICTURE_STARTS) or head[8:] == b"WEBP" or is_bmp

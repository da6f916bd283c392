"""Telling our own untouched results from files that a person has made, changed or moved.

A result's mark is a checksum of its path and content, kept in the last digits of its modification
time. So no list of files lies in the user's folders, grows, or goes stale. A file system that
rounds times drops the mark, and the file then counts as a person's.
"""

import hashlib
import os
import time
from contextlib import suppress
from pathlib import Path

_VERSION = b"numba-darknet mark 1\0"
_TICK_NS = 100  # the finest that Windows keeps
_PERIOD_NS = 100_000_000  # a mark moves the time back by less than this


def mark(draft: Path, path: Path) -> None:
    """Marks a finished `draft`, which is about to be renamed to `path`."""
    with suppress(OSError):  # some network drives let nobody set a time
        checksum, now = _checksum(draft, path), time.time_ns()
        os.utime(draft, ns=(now, now - (now - checksum) % _PERIOD_NS))


def is_marked(path: Path) -> bool:
    try:
        digits = path.stat().st_mtime_ns % _PERIOD_NS
        return digits % _TICK_NS == 0 and digits == _checksum(path, path)
    except OSError:
        return False


def _checksum(content: Path, path: Path) -> int:
    with content.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256")
    digest.update(_VERSION + os.fsencode(os.path.realpath(path)))
    return int.from_bytes(digest.digest()) * _TICK_NS % _PERIOD_NS

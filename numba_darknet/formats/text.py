"""The one reader of text files, and the wording that their messages share."""

import codecs
import difflib
import io
import re
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO, NamedTuple

from numba_darknet.errors import Place
from numba_darknet.formats import limits
from numba_darknet.formats.files import open_input
from numba_darknet.formats.limits import Limit
from numba_darknet.formats.sniff import HEAD_BYTES, refuse_other_kinds

# Control characters, and bytes that did not decode.
_NOT_TEXT = re.compile("[\x00-\x08\x0e-\x1f\udc80-\udcff]")
# Pasted from a web page or left by joining files: byte-order marks and zero-width spaces.
_INVISIBLE = re.compile("[\ufeff\u200b]")


class Line(NamedTuple):
    number: int
    text: str


def read_lines(
    path: Path, what: str, max_bytes: Limit, max_lines: Limit | None = None, *, comments: str = ""
) -> list[Line]:
    """The stripped lines that are not empty and do not start with a character of `comments`."""
    with open_input(path, what) as (file, size):
        head = file.read(HEAD_BYTES)
        refuse_other_kinds(head, Place(path), what)
        max_bytes.check(size, Place(path))
        if max_lines and size > 16 * limits.MB:
            _count_lines(file, max_lines, Place(path))
        file.seek(0)
        utf16 = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        # Darknet never decodes comments, so they may be in any code page.
        with io.TextIOWrapper(file, "utf-16" if utf16 else "utf-8", "surrogateescape") as stream:
            try:
                return _split(stream, path, what, max_lines, comments)
            except UnicodeError:
                raise Place(path).error("this is broken UTF-16.", "Save it as UTF-8.") from None


def _count_lines(file: BinaryIO, max_lines: Limit, place: Place) -> None:
    """Refuse a huge list at the speed of the disk, before a string is made of each line."""
    count = 0
    while block := file.read(16 * limits.MB):
        count += block.count(b"\n")
        max_lines.check(count, place)


def _split(
    stream: io.TextIOWrapper, path: Path, what: str, max_lines: Limit | None, comments: str
) -> list[Line]:
    lines: list[Line] = []
    longest = limits.LINE_LENGTH.value
    most = max_lines.value if max_lines else None
    for number, raw in enumerate(iter(lambda: stream.readline(longest + 1), ""), start=1):
        if len(raw) > longest and not raw.endswith("\n"):
            raise limits.LINE_LENGTH.error(Place(path, number))
        text = _INVISIBLE.sub("", raw).strip()
        if not text or text[0] in comments:
            continue
        odd = _NOT_TEXT.search(text)
        if odd and not any(mark in text[: odd.start()] for mark in comments):
            binary = odd.group() < " " or "\0" in text
            raise Place(path, number).error(
                f"this is binary data, not {what}." if binary else "this line is not UTF-8 text.",
                f"Check that this is {what}, and save it as plain text in UTF-8.",
            )
        if max_lines and len(lines) == most:
            raise max_lines.error(Place(path))
        lines.append(Line(number, text))
    return lines


def quote(text: str, longest: int = 60) -> str:
    """A user's text for a message: in quotes, with control characters escaped, and short."""
    return repr(text if len(text) <= longest else text[:longest] + "...")


def nearest(word: str, known: Iterable[str]) -> str | None:
    matches = difflib.get_close_matches(word.lower(), list(known), n=1)
    return matches[0] if matches else None


class Doubts:
    """Collects warnings, to give each kind once, with the number of its repeats."""

    def __init__(self) -> None:
        self._first: dict[str, tuple[Place, str]] = {}
        self._counts: dict[str, int] = {}

    def add(self, kind: str, place: Place, message: str) -> None:
        self._first.setdefault(kind, (place, message))
        self._counts[kind] = self._counts.get(kind, 0) + 1

    def report(self) -> None:
        for kind, (place, message) in self._first.items():
            more = self._counts[kind] - 1
            place.warn(f"{message} (And {more:,} more like it.)" if more else message)

"""The one reader of text files, and the wording that their messages share."""

import codecs
import difflib
import io
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO, NamedTuple

from numba_darknet.errors import Place
from numba_darknet.formats import limits
from numba_darknet.formats.files import open_input
from numba_darknet.formats.limits import Limit
from numba_darknet.formats.sniff import HEAD_BYTES, refuse_other_kinds

# UTF-32's mark starts with UTF-16's.
_MARKS = {
    (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE): "utf-32",
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE): "utf-16",
}
# Control characters, bytes that did not decode, and the bytes of CRLF when read as UTF-16.
_NOT_TEXT = re.compile("[\x00-\x08\x0e-\x1f\udc80-\udcff\u0a0d]")
_SOFT_BREAK = re.compile("[\v\u2028\u2029]")
# Left by joining files or by pasting: byte-order marks and zero-width spaces anywhere, marks of
# direction before a line (Explorer's copied paths have one), and DOS's Ctrl-Z after it.
_INVISIBLE = re.compile("^\ufeff?[\u200e\u202a]|[\ufeff\u200b\u2060]|[\u202c\x1a]$")
# What word processors and Asian keyboards put in place of ASCII.
_LOOKALIKES = str.maketrans(
    {chr(code + 0xFEE0): chr(code) for code in range(ord("!"), ord("~") + 1)}
    | dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212", "-")
    | {"\u3002": ".", "\u3001": ",", "\u3010": "[", "\u3011": "]"}
)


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
        if (encoding := encoding_of(head)) != "utf-8":
            refuse_other_kinds(head.decode(encoding, "ignore").encode(), Place(path), what)
        max_bytes.check(size, Place(path))
        if max_lines and size > 16 * limits.MB:
            _count_lines(file, max_lines, Place(path))
        file.seek(0)
        # Darknet never decodes comments, so they may be in any code page.
        with io.TextIOWrapper(file, encoding, "surrogateescape") as stream:
            try:
                return _split(stream, path, what, max_lines, comments)
            except UnicodeError:
                cause = f"this is broken {encoding.upper()}."
                raise Place(path).error(cause, "Save it as UTF-8.") from None


def encoding_of(head: bytes) -> str:
    return next((name for marks, name in _MARKS.items() if head.startswith(marks)), "utf-8")


def without_invisibles(line: str) -> str:
    return _INVISIBLE.sub("", line)


def _count_lines(file: BinaryIO, max_lines: Limit, place: Place) -> None:
    """Refuse a huge list at the speed of the disk, before a string is made of each line."""
    file.seek(0)
    count, last = 0, b""
    while block := file.read(4 * limits.MB):
        ends = block.count(b"\n") or block.count(b"\r")
        if not ends and len(block) > limits.LINE_LENGTH.value:
            return  # that line is refused when it is read
        count, last = count + ends, block
        max_lines.check(count, place)
    max_lines.check(count + (not last.rstrip(b"\0").endswith((b"\n", b"\r"))), place)


def _split(
    stream: io.TextIOWrapper, path: Path, what: str, max_lines: Limit | None, comments: str
) -> list[Line]:
    lines: list[Line] = []
    longest = limits.LINE_LENGTH.value
    most = max_lines.value if max_lines else None
    for number, raw in enumerate(iter(lambda: stream.readline(longest + 1), ""), start=1):
        if len(raw) > longest and not raw.endswith("\n"):
            _refuse_what_is_not_text(raw[:HEAD_BYTES], Place(path, number), what, comments)
            raise limits.LINE_LENGTH.error(Place(path, number))
        if not (text := raw.strip()).isprintable():
            text = without_invisibles(text).strip()
            _refuse_what_is_not_text(text, Place(path, number), what, comments)
        if not text or text[0] in comments:
            continue
        if max_lines and len(lines) == most:
            raise max_lines.error(Place(path))
        lines.append(Line(number, text))
    return lines


def _refuse_what_is_not_text(text: str, place: Place, what: str, comments: str) -> None:
    # Even in a comment, where it would hide what looks like the next line.
    if soft := _SOFT_BREAK.search(text):
        raise place.error(
            f"this line holds a word processor's line break (U+{ord(soft[0]):04X}).",
            "Replace it with an ordinary one, in a plain text editor.",
        )
    odd = _NOT_TEXT.search(text)
    if not odd or any(mark in text[: odd.start()] for mark in comments):
        return
    if odd[0] == "\u0a0d" or re.search("([ -~]\0){3}", text):
        raise place.error(
            "this is UTF-16 without a byte-order mark, or UTF-16 mixed with other text.",
            "Save it as UTF-8. In Windows PowerShell, write with Out-File -Encoding utf8, not >>.",
        )
    if odd[0] < " " or "\0" in text:
        raise place.error(
            f"this is binary data, not {what}.",
            f"Check that this is {what}, and save it as plain text in UTF-8.",
        )
    raise place.error(
        'this line is not UTF-8 text; it may be in a Windows code page ("ANSI").',
        f"Check that this is {what}, and save it with the encoding UTF-8.",
    )


def quote(text: str, longest: int = 60) -> str:
    """A user's text for a message: in quotes, with control characters escaped, and short."""
    return repr(text if len(text) <= longest else text[:longest] + "...")


def as_ascii(text: str) -> str:
    """With what only looks like ASCII replaced by it."""
    return text.translate(_LOOKALIKES)


def quote_code(text: str) -> str:
    """As `quote`, for text that must be ASCII: it points out a character that only looks so."""
    for typed, meant in zip(text, as_ascii(text), strict=True):
        if typed != meant:
            return f"{quote(text)} (with a {unicodedata.name(typed)} in place of {meant!r})"
    return quote(text)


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

    def count(self, kind: str) -> int:
        return self._counts.get(kind, 0)

    def report(self) -> None:
        for kind, (place, message) in self._first.items():
            more = self._counts[kind] - 1
            place.warn(f"{message} (And {more:,} more like it.)" if more else message)

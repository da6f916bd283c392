"""The `key=value` lines of .cfg and .data files, and how their values are read."""

import re
from dataclasses import dataclass

from numba_darknet.errors import DarknetError, Place
from numba_darknet.formats.text import Doubts, quote, quote_code

_COMMENT = re.compile(r"[#;]")
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)(?P<exponent>[eE][+-]?[0-9]+)?")
_SPACE_IN_NUMBER = re.compile(r"[0-9.]\s+[0-9.]")
_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}\.[0-9]{3}")
_FLOAT32_MAX = 3.4028235e38
_INT32_MAX = 2**31 - 1


@dataclass(frozen=True)
class Entry:
    key: str
    text: str
    place: Place

    def word(self) -> str:
        """The value without its trailing comment."""
        word = _COMMENT.split(self.text, maxsplit=1)[0].strip()
        if not word:
            raise self._error("has no value", "Give it one, or remove the line.")
        return word

    def integer(self) -> int:
        return self._integer(self._only_item())

    def real(self) -> float:
        return self._real(self._only_item())

    def integers(self) -> tuple[int, ...]:
        return tuple(self._integer(item) for item in self._items())

    def reals(self) -> tuple[float, ...]:
        return tuple(self._real(item) for item in self._items())

    def _items(self) -> list[str]:
        if re.search(r"[0-9];[-0-9.]", self.text.partition("#")[0]):
            raise self._error("has a semicolon between numbers", "Separate them with commas.")
        value = self.word().partition("//")[0]
        items = [item.strip() for item in value.strip().removesuffix(",").split(",")]
        if spaced := next((item for item in items if _SPACE_IN_NUMBER.search(item)), None):
            # Darknet deletes spaces first, and some published anchors were trained that way.
            self.place.warn(
                f"{quote(spaced)} in {self.key} is read as {''.join(spaced.split())}, as Darknet "
                "does. Is a comma missing?"
            )
        return ["".join(item.split()) for item in items]

    def _only_item(self) -> str:
        items = self._items()
        if len(items) > 1:
            raise self._error(
                "is not one number", "Write decimals with a point, and thousands with no separator."
            )
        return items[0]

    def _prefix(self, item: str) -> re.Match[str]:
        """Darknet reads the longest numeric prefix; that is safe only if no digit follows it."""
        number = _NUMBER.match(item)
        rest = item[number.end() :] if number else item
        if not number or any(character.isdigit() for character in rest):
            raise self._error(
                f"has {quote_code(item)} where a number should be",
                "Write a plain number, such as 416 or 0.001; start a comment with #.",
            )
        if rest:
            self.place.warn(f"{quote(rest)} after {self.key}={number.group()} is ignored.")
        return number

    def _real(self, item: str) -> float:
        value = float(self._prefix(item).group())
        if abs(value) > _FLOAT32_MAX:
            raise self._error("is too large", "Write a number that fits in a 32-bit float.")
        return value

    def _integer(self, item: str) -> int:
        number = self._prefix(item)
        if number["exponent"]:
            raise self._error(
                "has an exponent, which Darknet drops from a whole number", "Write all its digits."
            )
        value = float(number.group())
        if abs(value) > _INT32_MAX:
            raise self._error("is too large", f"Write a whole number up to {_INT32_MAX}.")
        if not value.is_integer() or _THOUSANDS.fullmatch(item):
            self.place.warn(f"{self.key} takes whole numbers; {item} is read as {int(value)}.")
        return int(value)

    def _error(self, cause: str, fix: str) -> DarknetError:
        return self.place.error(f"{quote(f'{self.key}={self.text}')} {cause}.", fix)


def add_entry(entries: dict[str, Entry], line: str, place: Place, doubts: Doubts) -> None:
    """Add a `key=value` line. As in Darknet, the first of two equal keys wins."""
    key, equals, text = line.partition("=")
    key = "".join(key.split())
    if not equals or not key or _COMMENT.search(key):
        doubts.add(
            "bare", place, f"{quote_code(line)} is not key=value and is ignored. Is its # missing?"
        )
        return
    first = entries.setdefault(key, Entry(key, text.strip(), place))
    if "".join(first.text.split()) != "".join(text.split()):
        doubts.add(
            "repeated",
            place,
            f"{quote(line)} is ignored: the first {key}, at line {first.place.line}, wins.",
        )

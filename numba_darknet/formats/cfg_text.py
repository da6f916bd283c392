"""Changing values in a cfg's text, so that its layout and comments stay."""

import re
from collections import defaultdict

from numba_darknet.formats.cfg import Cfg, Section
from numba_darknet.formats.text import encoding_of, without_invisibles

_ASSIGNMENT = re.compile(r"(?P<key>[^=#;]+)=(?P<space>\s*)([^#;]*[^#;\s])?(?P<rest>\s*([#;].*)?)")


class CfgText:
    """Takes the sections of `cfg`, which must have been read without overrides."""

    def __init__(self, cfg: Cfg) -> None:
        raw = cfg.path.read_bytes()
        text = raw.decode(encoding_of(raw), "surrogateescape").rstrip()
        self._lines = [without_invisibles(line) for line in re.split(r"\r\n|\r|\n", text)]
        self._added: dict[int, dict[str, str]] = defaultdict(dict)  # after the line of that index

    def set(self, section: Section, key: str, value: object) -> None:
        if key not in section.entries:
            places = [section.place, *(entry.place for entry in section.entries.values())]
            self._added[max(place.line or 1 for place in places) - 1][key] = str(value)
        for index, line in self._assignments(section, key):
            self._lines[index] = f"{line['key']}={line['space']}{value}{line['rest']}"

    def comment_out(self, section: Section, key: str) -> None:
        for index, _ in self._assignments(section, key):
            self._lines[index] = f"# {self._lines[index]}"

    def encode(self) -> bytes:
        lines = []
        for index, line in enumerate(self._lines):
            lines += [line, *(f"{key}={value}" for key, value in self._added[index].items())]
        return "\n".join([*lines, ""]).encode("utf-8", "surrogateescape")

    def _assignments(self, section: Section, key: str) -> list[tuple[int, re.Match[str]]]:
        """Repeats too: once the first is changed or gone, they would contradict it."""
        found = []
        for index in range(section.place.line or 0, len(self._lines)):
            if self._lines[index].lstrip().startswith("["):
                break
            line = _ASSIGNMENT.fullmatch(self._lines[index])
            if line and "".join(line["key"].split()) == key:
                found.append((index, line))
        return found

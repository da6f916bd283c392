""".cfg files: sections of entries. What the keys mean is the layers' business."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from numba_darknet.errors import Place
from numba_darknet.formats import limits
from numba_darknet.formats.entries import Entry, add_entry
from numba_darknet.formats.files import StrPath
from numba_darknet.formats.text import Doubts, as_ascii, quote, quote_code, read_lines

__all__ = ["Cfg", "Entry", "Section", "override_text", "read_cfg", "sections_in"]

ALIASES = {
    "network": "net",
    "conv": "convolutional",
    "deconv": "deconvolutional",
    "conn": "connected",
    "max": "maxpool",
    "avg": "avgpool",
    "local_avg": "local_avgpool",
    "soft": "softmax",
    "lrn": "normalization",
    "silence": "empty",
}
_HEADER = re.compile(r"\[([^\[\]]+)\]([#;].*)?")
# With its bracket lost, escaped for a web page, or behind a line number.
_SPOILT_HEADER = re.compile(r"(?!//)[^=]{0,12}?([A-Za-z_][A-Za-z_0-9]{2,40})\]")


@dataclass(frozen=True)
class Section:
    kind: str
    place: Place
    entries: dict[str, Entry]


@dataclass(frozen=True)
class Cfg:
    path: Path
    net: Section
    layers: list[Section]


def read_cfg(path: StrPath, overrides: Mapping[str, object] | None = None) -> Cfg:
    """`overrides` maps `key` of [net], `kind.key` or `index.key` to a value."""
    path = Path(path)
    doubts = Doubts()
    lines = read_lines(path, "a Darknet .cfg file", limits.CFG_BYTES, comments="#;")
    sections = _read_sections(path, lines, doubts)
    if not sections or sections[0].kind != "net":
        raise (sections[0].place if sections else Place(path)).error(
            "the file does not start with a [net] section.",
            "Put [net] first, with the input's width, height and channels.",
        )
    net, *layers = sections
    if not layers:
        raise net.place.error("no layer follows [net].", "Check that the file is complete.")
    for section in layers:
        if section.kind == "net":
            raise section.place.error("this is a second [net] section.", "Keep only the first.")
    doubts.report()
    cfg = Cfg(path, net, layers)
    # One layer's override outranks that of its kind, whatever their order.
    for name, value in sorted((overrides or {}).items(), key=lambda item: item[0][:1].isdigit()):
        _override(cfg, name, value)
    return cfg


def sections_in(text: str, origin: str) -> list[Section]:
    """The layers of a piece of cfg that a program gives as text."""
    lines = [(number, line.strip()) for number, line in enumerate(str(text).splitlines(), 1)]
    lines = [(number, line) for number, line in lines if line and line[0] not in "#;"]
    if not lines or not lines[0][1].startswith("["):
        raise Place(origin).error("its text starts with no section.", 'Write it like "[maxpool]".')
    doubts = Doubts()
    sections = _read_sections(origin, lines, doubts)
    doubts.report()
    return sections


def _read_sections(
    path: Path | str, lines: Sequence[tuple[int, str]], doubts: Doubts
) -> list[Section]:
    sections: list[Section] = []
    limits.CFG_SECTIONS.check(sum(text.startswith("[") for _, text in lines), Place(path))
    for number, text in lines:
        place = Place(path, number)
        if text.startswith("["):
            header = _HEADER.fullmatch("".join(text.split()))
            if not header:
                raise place.error(
                    f"{quote_code(text)} is not a section header.",
                    "Write it on a line of its own, like [convolutional].",
                )
            sections.append(Section(ALIASES.get(header[1], header[1]), place, {}))
        elif spoilt := _SPOILT_HEADER.fullmatch(as_ascii(text)):
            # Ignoring it would merge two layers.
            cause = f"{quote_code(text)} does not start with an opening bracket."
            raise place.error(cause, f"Write [{spoilt[1]}].")
        elif sections or "=" not in text:
            add_entry(sections[-1].entries if sections else {}, text, place, doubts)
        else:
            raise place.error(
                f"{quote(text)} stands before any [net] section.",
                "A cfg starts with [net]. If this is the .data file, check the arguments' order.",
            )
    return sections


def _override(cfg: Cfg, name: str, value: object) -> None:
    place = Place(f"--set {name}")
    target, _, key = name.strip().rpartition(".")
    if not key:
        raise place.error("the key is missing.", "Write KEY, SECTION.KEY or LAYER.KEY before =.")
    if target.isdecimal():
        sections = cfg.layers[int(target) : int(target) + 1]
    else:
        kind = ALIASES.get(target, target or "net")
        sections = [section for section in (cfg.net, *cfg.layers) if section.kind == kind]
    if not sections:
        kinds = ", ".join(dict.fromkeys(section.kind for section in cfg.layers))
        raise place.error(
            f"{cfg.path} has no section or layer {quote(target)}.",
            f"Name a layer from 0 to {len(cfg.layers) - 1}, or one of: {kinds}.",
        )
    for section in sections:
        section.entries[key] = Entry(key, override_text(value), place)


def override_text(value: object) -> str:
    if isinstance(value, Iterable) and not isinstance(value, str):
        return ",".join(override_text(item) for item in value)
    text = str(value).strip()
    return {"true": "1", "false": "0"}.get(text.lower(), text)

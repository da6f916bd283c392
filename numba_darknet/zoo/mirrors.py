"""Where a file is asked for: at the official sites, or at the user's mirrors."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from numba_darknet.errors import Place
from numba_darknet.formats.addresses import Address, holds_address
from numba_darknet.zoo.catalogue import Published

MIRROR_VARIABLE = "ND_MODEL_MIRROR"
# A comma separates mirrors, unless it is in a password, which goes on to an @.
_MIRROR = re.compile(r"[^,]*://[^:/]*(?::(?!//)(?:(?!://).)*)?@[^,]*|[^,]+", re.S)


@dataclass(frozen=True)
class Origin:
    shown: str
    address: str = field(repr=False)  # a mirror's may hold a token
    login: str = field(default="", repr=False)


def origins(file: Published) -> list[Origin]:
    """The user's mirrors, which are addresses or folders, replace the official sites."""
    words = (word.strip() for word in _MIRROR.findall(os.environ.get(MIRROR_VARIABLE, "")))
    mirrors = enumerate(filter(None, words), start=1)
    at_mirrors = [_at_mirror(mirror, number, file.name) for number, mirror in mirrors]
    return at_mirrors or [Origin(address, address) for address in file.addresses]


def _at_mirror(mirror: str, number: int, name: str) -> Origin:
    title = f"mirror {number} of {MIRROR_VARIABLE}"
    if mirror.lower().startswith("file://"):
        address = f"{mirror.rstrip('/')}/{name}"
        return Origin(address, address)
    if not holds_address(mirror):
        path = Path(mirror, name).absolute()
        # What is no folder may be the tail of a token with a comma in it.
        return Origin(str(path) if os.path.isdir(mirror) else title, path.as_uri())  # noqa: PTH112
    site = Address(mirror)
    if not site.scheme.isalpha() or (parts := site.parts()) is None:
        raise Place(title).error("this is not a valid address.", "Write it as https://host/folder.")
    folder, mark, query = parts.rest.partition("?")
    address = f"{site.scheme}://{parts.server}{folder.rstrip('/')}/{name}{mark}{query}"
    return Origin(f"{str(site).rstrip('/')}/{name}", address, parts.login)

"""Network addresses as people type them, and how to show one without its secrets.

Cameras take passwords and tokens in the user info, the query and the path, where nothing marks
them as secret. So what is shown is only what is known to be harmless.
"""

import os
import re
from dataclasses import dataclass
from typing import NamedTuple

from numba_darknet.errors import DarknetError, Place

_IP = r"[0-9]{1,3}(?:\.[0-9]{1,3}){3}|\[[0-9a-f.]*:[0-9a-f:.]*(?:%\w+)?\]"
_SERVER = re.compile(rf"(?:(?P<ip>{_IP})|[\w.-]+|(?=:[0-9]))(?::[0-9]{{0,5}})?(?=[/?#]|\Z)", re.I)
# A Path has made one slash of the two, and some people leave out the scheme.
_MARK = re.compile(
    rf"\w\w://|^[a-z]\w+:[/\\]|\b(?:rt[sm]ps?|https?|tcp|udp):[/\\]|:[^:/]*@(?:{_IP})", re.I
)
_STOCK_WORD = re.compile(
    r"[0-9]{1,3}|api|av|axis|cam|camera|cgi|ch|channels?|feed|h|index|live|m|main|media|mjpe?g|mp"
    r"|preview|profile|realmonitor|sdp|stream|streaming|sub|u|video|videostream"
)


class Parts(NamedTuple):
    login: str  # "user:password", as it was typed
    server: str  # the host and the port
    rest: str  # the path and the query


@dataclass(frozen=True, repr=False)
class Address:
    """`text` begins with a scheme and "://". Neither `str` nor `repr` gives a secret away."""

    text: str

    @property
    def scheme(self) -> str:
        return self.text.partition("://")[0].lower()

    def parts(self) -> Parts | None:
        """None if no host can be found. The password may hold @ / ? and # unescaped."""
        body = self.text.partition("://")[2]
        authority = re.split("[/?#]", body, maxsplit=1)[0]
        standard = _SERVER.match(body, authority.rfind("@") + 1)
        later = [
            server
            for at in re.finditer("@", body if ":" in authority else "")
            if at.start() > len(authority) and (server := _SERVER.match(body, at.end()))
        ]
        # In me:p@ss/word@10.0.0.2, the standard takes "ss" for the host.
        numeric = next((server for server in later if server["ip"]), None)
        if standard and (standard["ip"] or not numeric):
            server = standard
        elif not (server := numeric or (later[-1] if later else None)):
            return None
        return Parts(body[: max(server.start() - 1, 0)], server[0], body[server.end() :])

    def escaped(self) -> str | None:
        """The same address as the standard spells it."""
        if (parts := self.parts()) is None:
            return None
        login = re.sub(r"[/?#@\s]", lambda mark: f"%{ord(mark[0]):02X}", parts.login, flags=re.A)
        return f"{self.scheme}://{login}{'@' if login else ''}{parts.server}{parts.rest}"

    def __str__(self) -> str:
        parts = self.parts()
        if parts is None or not _is_surely_the_server(parts):
            return f"{self.scheme}://..."
        path = re.split("[?#]", parts.rest, maxsplit=1)[0]
        return f"{self.scheme}://{parts.server}{path if _is_stock(path) else '/...'}"

    def __repr__(self) -> str:
        return f"Address({self})"


def _is_surely_the_server(parts: Parts) -> bool:
    """Where an address can be read in two ways, what looks like a host may be half a password."""
    one_reading = "@" not in parts.rest and not re.search("[/?#]", parts.login)
    return one_reading or bool(re.match(rf"(?:{_IP})(?::|\Z)", parts.server, re.I))


def _is_stock(path: str) -> bool:
    """Made only of the words and small numbers that cameras use, as /Streaming/Channels/101."""
    return all(map(_STOCK_WORD.fullmatch, re.findall("[a-z]+|[0-9]+|[^/._-]", path.lower())))


def holds_address(text: object) -> bool:
    return bool(_MARK.search(str(text)))


def without_secrets(text: str | os.PathLike[str]) -> str:
    """For a word that may be an address, or may hold one, in place of a path."""
    text = os.fspath(text)
    if not holds_address(text):
        return text
    start = re.match(r"([a-z][a-z0-9]+):[/\\]+", text, re.I)
    return str(Address(f"{start[1]}://{text[start.end() :]}")) if start else "(an address)"


def not_a_file(address: str | os.PathLike[str], what: str) -> DarknetError:
    return Place(without_secrets(address)).error(
        f"this is an address, not the path of {what}.",
        "Give a path on this computer. Only videos and cameras are read from addresses, by "
        "nd detect and nd detector demo.",
    )

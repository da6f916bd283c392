"""An address typed in the wrong place must not be repeated, as it may hold a camera's password."""

from collections.abc import Container, Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

from typer.core import TyperGroup

from numba_darknet.formats.addresses import holds_address, not_a_file
from numba_darknet.formats.files import exists
from numba_darknet.video.sources import live_source


def refuse_addresses(words: Sequence[str], footage_places: Container[int]) -> None:
    """Before a message or a file's name is made from one. `footage_places` may hold a stream."""
    for place, word in enumerate(words):
        value = word.partition("=")[2] if word.startswith("--") else word
        is_footage = place in footage_places and live_source(word)
        if holds_address(value) and not is_footage and not exists(Path(value)):
            raise not_a_file(value, "a file")


class DiscreetGroup(TyperGroup):
    """Typer's usage errors quote the word that it could not use. They now end before it."""

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except Exception as error:  # its class depends on Typer's version
            if holds_address(message := getattr(error, "message", "")):
                words = takewhile(lambda word: not holds_address(word), message.split(" "))
                vars(error)["message"] = " ".join([*words, "(an address)"])
            raise

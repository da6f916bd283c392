"""A text that a char-RNN learns, as plain bytes."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from numba_darknet.errors import Place
from numba_darknet.formats import limits
from numba_darknet.formats.files import open_input

_MOST_BYTES = limits.Limit(4 * limits.GB, "bytes for a text")


def read_corpus(path: Path, symbols: int) -> NDArray[np.uint8]:
    """At least two bytes, each from 1 to `symbols` - 1."""
    with open_input(path, "a text file") as (file, size):
        _MOST_BYTES.check(size, Place(path))
        text = file.read()
    if len(text) < 2:
        raise Place(path).error("this text is too short to learn from.", "Give a longer one.")
    if (at := text.find(0)) >= 0:
        raise _place(path, text, at).error(
            "a zero byte: this is binary data or UTF-16.", "Give plain text, such as UTF-8."
        )
    codes = np.frombuffer(text, np.uint8)
    if int(codes.max()) >= symbols:
        at = int((codes >= symbols).argmax())
        raise _place(path, text, at).error(
            f"byte {text[at]} is beyond the cfg's inputs={symbols}.",
            "Give the network 256 inputs and outputs, or remove such characters.",
        )
    return codes


def _place(path: Path, text: bytes, offset: int) -> Place:
    return Place(path, text.count(b"\n", 0, offset) + 1)

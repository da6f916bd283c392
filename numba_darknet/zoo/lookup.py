"""Telling a model's name from a path, and both from a slip of the hand."""

import os
import re
from pathlib import Path

from numba_darknet.errors import DarknetError, Place
from numba_darknet.formats.addresses import without_secrets
from numba_darknet.formats.files import StrPath, exists, missing_file
from numba_darknet.formats.text import nearest
from numba_darknet.zoo.catalogue import MODELS, Entry
from numba_darknet.zoo.given import is_file

_LIST = "nd models lists the names."
_FILE_ENDINGS = ".cfg", ".weights"
_WEIGHTS_ENDING = re.compile(r"\.(weights|backup|conv\.\d+)$")


def find(word: StrPath | None) -> Entry | None:
    """The model that `word` names, or None if it is a path. A near miss is an error."""
    if word is None or is_file(word):
        return None
    text, path = os.fspath(word), Path(word)
    if text in MODELS:
        return MODELS[text]
    if exists(path) or path.name != text:
        return None
    if path.suffix in _FILE_ENDINGS:
        if path.stem not in MODELS:
            return None
        missing = missing_file(path, f"a {path.suffix} file")
        raise DarknetError(f"{missing}\nFor the official model, write just {path.stem}.")
    if path.suffix and not _meant(text):
        return None
    raise Place(text).error(
        "no such file, and no model has this name.",
        f"{suggestion(text)} A file was looked for at {path.absolute()}.",
    )


def named(name: str) -> Entry:
    """Where only a name makes sense."""
    if name not in MODELS:
        raise Place(without_secrets(name)).error("no model has this name.", suggestion(name))
    return MODELS[name]


def is_weights(word: str) -> bool:
    """Whether the word after a model's name is other weights for its cfg, and not a picture."""
    return bool(_WEIGHTS_ENDING.search(word)) or (word in MODELS and not exists(Path(word)))


def suggestion(text: str) -> str:
    meant = _meant(text)
    return f"Did you mean {meant}? {_LIST}" if meant else _LIST


def _meant(text: str) -> str | None:
    # Another network's backbone looks more alike than the right network does, but would not fit.
    network = text.lower().partition(".")[0]
    related = [name for name in MODELS if name.partition(".")[0] == network]
    return nearest(text, related or MODELS) or next(iter(related), None)

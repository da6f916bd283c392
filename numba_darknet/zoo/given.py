"""What a command is given for a network: files, or words that may be names."""

import os
from typing import NamedTuple

from numba_darknet.formats.files import StrPath


class Files(NamedTuple):
    cfg: StrPath
    weights: StrPath | None
    names: list[str] | None = None  # the classes, which come with official weights


def is_file(word: StrPath) -> bool:
    """A file wins over a model of the same name. A folder does not."""
    return os.path.exists(word) and not os.path.isdir(word)  # noqa: PTH110, PTH112 (never raise)

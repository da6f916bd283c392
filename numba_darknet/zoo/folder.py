"""The folder that fetched files are kept in."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from numba_darknet.demo.stock import stock_cfg
from numba_darknet.formats.files import make_folder
from numba_darknet.targets.cache import cache_folder
from numba_darknet.zoo import is_file
from numba_darknet.zoo.catalogue import Entry, Published

_DRAFTS = ".nd-*.tmp"  # as `atomic_write` names them


def models_folder() -> Path:
    return cache_folder().absolute() / "models"


def cache_path(file: Published) -> Path:
    return models_folder() / file.name


def path_of(file: Published) -> Path:
    """Where the file is or will be: in the cache, unless it is a cfg that the package brings."""
    packaged = stock_cfg(file.name.removesuffix(".cfg"))
    return packaged if packaged.name == file.name and is_file(packaged) else cache_path(file)


def cut_path(entry: Entry) -> Path:
    """The backbone that is cut from a whole detector, to train it for other classes."""
    return models_folder() / f"{entry.name}.backbone"


@contextmanager
def turn_to_write() -> Iterator[None]:
    """Processes take turns, so that a file is fetched once. Without locks each fetches its own."""
    folder = models_folder()
    make_folder(folder, "ND_CACHE_DIR")
    if sys.platform == "win32":
        yield
        return
    import fcntl

    handle = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # some network drives have no locks
            try:
                fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                print("Waiting for another download ...", file=sys.stderr, flush=True)
                fcntl.flock(handle, fcntl.LOCK_EX)
            for draft in folder.glob(_DRAFTS):  # left by a process that was killed
                draft.unlink()
        yield
    finally:
        os.close(handle)

"""Finding, opening and safely writing files."""

import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from numba_darknet.errors import DarknetError, Place

StrPath = str | os.PathLike[str]


def exists(path: Path) -> bool:
    """Unlike `Path.exists`, never raises: a user's text may be too long to be a path."""
    return os.path.exists(path)  # noqa: PTH110


def plain_path(text: str) -> Path:
    """A path as written in a file, without its quotes and with Windows' backslashes turned."""
    if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'":
        text = text[1:-1]
    return Path(os.path.expanduser(text.replace("\\", "/")))  # noqa: PTH111 (Path's can raise)


def locate(text: str, *folders: Path) -> Path | None:
    """The path that `text` names, tried in the current folder and then in `folders`."""
    spellings = dict.fromkeys([Path(text), plain_path(text)])
    for folder in (Path(), *folders):
        for spelling in spellings:
            if exists(path := folder / spelling):
                return path
    return None


def places_tried(text: str, *folders: Path) -> str:
    paths = (str((folder / plain_path(text)).absolute()) for folder in (Path(), *folders))
    return " and ".join(dict.fromkeys(paths))


def find_file(text: str, place: Place, *folders: Path) -> Path:
    """As `locate`, but a miss is an error at `place`, where the path was written."""
    path = locate(text, *folders)
    if path is None:
        raise place.error(
            f"{text} does not exist.",
            f"Correct the path; it was looked for at {places_tried(text, *folders)}.",
        )
    return path


def missing_file(path: Path, what: str) -> DarknetError:
    return Place(path).error(
        "no such file.", f"Give the path of {what}; it was looked for at {path.absolute()}."
    )


@contextmanager
def open_input(path: Path, what: str) -> Iterator[tuple[BinaryIO, int]]:
    """An open regular file and its size. `what` completes "should be ...", as "a .cfg file"."""
    place = Place(path)
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            kind = "a folder" if stat.S_ISDIR(status.st_mode) else "a pipe or device"
            raise place.error(f"this is {kind}, not {what}.", f"Give the path of {what}.")
        with path.open("rb") as file:
            yield file, status.st_size
    except (FileNotFoundError, NotADirectoryError):
        raise missing_file(path, what) from None
    except OSError as error:
        raise place.error(
            f"cannot be read: {error.strerror or error}.", "Check the path and its permissions."
        ) from None


@contextmanager
def atomic_write(path: StrPath, *, durable: bool = True) -> Iterator[BinaryIO]:
    """Write beside `path`, then rename: a crash or a full disk leaves the old file whole.

    Without `durable` it does not wait for the disk, which suits thousands of derived files.
    """
    target = Path(path)
    draft = None
    try:
        if exists(target) and not target.is_file():
            # Renaming would replace a pipe or a device such as /dev/null; a folder fails here.
            with target.open("wb") as file:
                yield file
            return
        target = Path(os.path.realpath(target))  # keeps a symbolic link
        draft = target.with_name(f".nd-{secrets.token_hex(6)}.tmp")
        with draft.open("xb") as file:
            yield file
            file.flush()
            if durable:
                os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise Place(Path(path)).error(
            f"cannot be written: {error.strerror or error}.",
            "Choose a file in a folder that exists, is writable and has free space.",
        ) from None
    finally:
        if draft is not None:
            with suppress(OSError):
                draft.unlink()


def make_folder(folder: Path, flag: str = "--out") -> None:
    """Create an output folder and make sure that it is writable, before any work is done."""
    fix = f"Choose another place with {flag}."
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Place(folder).error(f"cannot create this folder: {error.strerror}.", fix) from None
    if not os.access(folder, os.W_OK | os.X_OK):
        raise Place(folder).error("this folder is not writable.", fix)

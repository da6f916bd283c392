"""What commands check of their pictures and videos, before and after the work."""

from collections.abc import Callable, Sequence
from pathlib import Path

import typer

from numba_darknet.cli.output import show_error
from numba_darknet.cli.terminal import output_is_lost
from numba_darknet.errors import raise_all
from numba_darknet.formats.files import exists, missing_file
from numba_darknet.video.sources import Source, Video, file_of, require_pyav


def check_sources(sources: Sequence[Source]) -> None:
    """Before a network is loaded for them: at least one exists, and PyAV is there if needed."""
    files = [file for source in sources if (file := file_of(source))]
    if not any(map(exists, files)):
        kinds = ("a video" if isinstance(source, Video) else "a picture" for source in sources)
        raise_all([missing_file(file, kind) for file, kind in zip(files, kinds, strict=False)])
    if footage := next((source for source in sources if not isinstance(source, Path)), None):
        require_pyav(footage)


def futility(json: str | None, saves: bool, is_live: bool = False) -> Callable[[], bool]:
    """Says when to stop for `| head`: only if no file needs the rest, or there is no end to it."""
    only_prints = (json in (None, "-") and not saves) or (json == "-" and is_live)
    return lambda: only_prints and output_is_lost()


def exit_if_unreadable(unreadable: int, total: int, what: str = "pictures") -> None:
    if unreadable:
        show_error(f"{unreadable} of {total} {what} could not be read.")
        raise typer.Exit(1)

"""The mark of a folder that `nd new` wrote, and what it means for the paths in that folder's files.

Version 1 has a sentence in its mark, and absolute paths. From version 2, paths start at the
project's folder, so that it can be moved. Darknet's rule, which tries the current folder first,
would take any train.txt there for the project's.
"""

import re
from pathlib import Path

from numba_darknet.errors import Place
from numba_darknet.formats import limits
from numba_darknet.formats.files import exists, locate, plain_path
from numba_darknet.formats.text import read_lines

PROJECT_MARK = ".nd-project"
_VERSION = 2
MARK_LINES = f"version = {_VERSION}", "nd new wrote this folder. Its paths start here."


def project_of(file: Path) -> Path | None:
    """The file's folder, if that is a project whose paths start there."""
    mark = file.parent / PROJECT_MARK
    for line in read_lines(mark, "a project's mark", limits.DATA_BYTES) if exists(mark) else []:
        if version := re.fullmatch(r"version *= *([0-9]{1,9})", line.text):
            if int(version[1]) > _VERSION:
                cause = f"this project has version {version[1]}, which is from a later release."
                raise Place(mark, line.number).error(cause, "Upgrade numba-darknet.")
            return file.parent
    return None


def locate_from(project: Path | None, text: str, *folders: Path) -> Path | None:
    """As `locate`, but a project's folder is tried first."""
    own = (project / path for path in (text, plain_path(text))) if project else ()
    return next(filter(exists, own), None) or locate(text, *folders)

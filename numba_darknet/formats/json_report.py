"""Writing results to the target of `--json`."""

import json
import os
import sys
from pathlib import Path

from numba_darknet.errors import Place
from numba_darknet.formats.files import StrPath, atomic_write, exists, make_folder


def prepare_json(target: StrPath | None, *inputs: StrPath | None, flag: str = "--json") -> None:
    """Refuse a `--json` file that cannot be written, or is an input, before the work starts."""
    if target is None or target == "-":
        return
    path = Path(target)
    if exists(path):
        if path.is_dir():
            raise Place(f"{flag} {target}").error("this is a folder.", "Give a file's name.")
        if any(given and exists(Path(given)) and path.samefile(given) for given in inputs):
            raise Place(f"{flag} {target}").error(
                "this would overwrite an input.", f"Give {flag} a file of its own."
            )
        if not path.is_file() and os.access(path, os.W_OK):
            return
    make_folder(path.parent, flag)


def write_json(value: object, target: StrPath | None) -> None:
    """To a file, to standard output for "-", or nowhere for None."""
    if target is None:
        return
    text = json.dumps(value, indent=1, allow_nan=False) + "\n"
    if target == "-":
        sys.stdout.write(text)
        sys.stdout.flush()
    else:
        with atomic_write(target) as file:
            file.write(text.encode())

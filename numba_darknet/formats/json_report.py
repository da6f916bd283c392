"""Writing results to the target of `--json`."""

import json
import sys

from numba_darknet.formats.files import StrPath, atomic_write
from numba_darknet.formats.outputs import prepare_outputs


def prepare_json(
    target: StrPath | None, *inputs: StrPath | None, flag: str = "--json", overwrite: bool = False
) -> None:
    """`prepare_outputs` for one file, which may be "-"."""
    if target != "-":
        prepare_outputs([target], inputs, flag=flag, overwrite=overwrite)


def write_json(value: object, target: StrPath | None) -> None:
    """To a file, to standard output for "-", or nowhere for None."""
    if target is None:
        return
    text = json.dumps(value, indent=1, allow_nan=False) + "\n"
    if target == "-":
        sys.stdout.write(text)
        sys.stdout.flush()
    else:
        with atomic_write(target, marked=True) as file:
            file.write(text.encode())

"""What commands print: results on standard output, everything else on standard error."""

import json
import os
import re
import sys
from pathlib import Path

from rich import box
from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TextColumn,
    TimeRemainingColumn,
)
from rich.table import Table
from rich.text import Text

from numba_darknet.errors import Place
from numba_darknet.formats.files import atomic_write, exists, make_folder

# Markup and emoji codes are off, since file and class names are the user's own text.
stdout = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
stderr = Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=True)

_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: object) -> str:
    """With control characters escaped, so that a name cannot steer the terminal."""
    return _UNPRINTABLE.sub(lambda match: ascii(match.group())[1:-1], str(text))


def show_error(message: object) -> None:
    stderr.print(Text.assemble(("Error: ", "bold red"), printable(message)))


def show_warning(message: object) -> None:
    stderr.print(Text.assemble(("Warning: ", "yellow"), printable(message).replace("\n", " ")))


def results_console(json_target: str | None) -> Console:
    """Where tables go: with `--json -`, standard output holds nothing but the JSON."""
    return stderr if json_target == "-" else stdout


def plain_table(*headings: str) -> Table:
    """Numbers are set to the right, and the column "name" to the left."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for heading in headings:
        table.add_column(heading, justify="left" if heading == "name" else "right", overflow="fold")
    return table


def progress_bar(shown: bool = True) -> Progress:
    """A bar that counts pictures, on a terminal only."""
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        console=stderr,
        transient=True,
        redirect_stdout=stdout.is_terminal,
        disable=not (shown and stderr.is_terminal),
    )


def prepare_json(target: str | None, *inputs: Path | str | None) -> None:
    """Refuse a `--json` file that cannot be written, or is an input, before the work starts."""
    if target is None or target == "-":
        return
    path = Path(target)
    if exists(path):
        if path.is_dir():
            raise Place(f"--json {target}").error("this is a folder.", "Give a file's name, or -.")
        if any(given and exists(Path(given)) and path.samefile(given) for given in inputs):
            raise Place(f"--json {target}").error(
                "this would overwrite an input.", "Give --json a file of its own, or -."
            )
        if not path.is_file() and os.access(path, os.W_OK):
            return
    make_folder(path.parent, "--json")


def write_json(value: object, target: str | None) -> None:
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

"""The commands, and how their errors and warnings reach the terminal."""

import io
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated

import typer

from numba_darknet.cli.anchors import anchors
from numba_darknet.cli.bench import bench
from numba_darknet.cli.check import check
from numba_darknet.cli.classify import classify
from numba_darknet.cli.darknet_spelling import refuse_darknet_spelling
from numba_darknet.cli.demo import demo
from numba_darknet.cli.detect import detect
from numba_darknet.cli.doctor import doctor
from numba_darknet.cli.info import info
from numba_darknet.cli.map import mean_average_precision
from numba_darknet.cli.new import new
from numba_darknet.cli.output import show_error, show_warning
from numba_darknet.cli.partial import partial
from numba_darknet.cli.profile import profile
from numba_darknet.cli.rnn import rnn
from numba_darknet.cli.train import train
from numba_darknet.errors import DarknetError, DarknetWarning

_REPEATS_SHOWN = 3

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)
app.command("demo")(demo)
app.command("detect")(detect)
app.command("classify")(classify)
app.command("new")(new)
app.command("check")(check)
app.command("anchors")(anchors)
app.command("train")(train)
app.command("map")(mean_average_precision)
app.command("info")(info)
app.command("partial")(partial)
app.add_typer(rnn, name="rnn")
app.command("profile")(profile)
app.command("bench")(bench)
app.command("doctor")(doctor)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import PackageNotFoundError, version

        try:
            print("numba-darknet", version("numba-darknet"))
        except PackageNotFoundError:
            print("numba-darknet, run from its sources without being installed")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Train and run Darknet (YOLO) networks."""


def run(arguments: Sequence[str]) -> int:
    """The exit status: 0 done, 1 failed in part, 2 the input was at fault, 130 interrupted."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name may not fit the code page
    try:
        with _one_line_warnings():
            refuse_darknet_spelling(arguments)
            app(list(arguments), prog_name="nd")
    except SystemExit as stop:
        return int(stop.code or 0)
    except DarknetError as error:
        show_error(error)
        return 2
    except KeyboardInterrupt:
        return 130
    return 0


@contextmanager
def _one_line_warnings() -> Iterator[None]:
    """Show each warning once, and sum up those that differ only in the place they name."""
    seen: set[str] = set()
    counts: dict[str, int] = {}

    def show(message: Warning | str, *_: object, **__: object) -> None:
        text = str(message)
        if text not in seen:
            seen.add(text)
            kind = text.partition(": ")[2] or text
            counts[kind] = counts.get(kind, 0) + 1
            if counts[kind] <= _REPEATS_SHOWN:
                show_warning(text)

    with warnings.catch_warnings():
        warnings.simplefilter("always", DarknetWarning)
        # The picture reader reports its own limit.
        warnings.filterwarnings("ignore", message=".*decompression bomb")
        warnings.showwarning = show
        try:
            yield
        finally:
            for kind, count in counts.items():
                if count > _REPEATS_SHOWN:
                    show_warning(f"and in {count - _REPEATS_SHOWN:,} more places: {kind}")

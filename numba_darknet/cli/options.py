"""Arguments and flags that several commands share."""

import math
from pathlib import Path
from typing import Annotated, Any

import typer

from numba_darknet.device_flags import device_options as device_options
from numba_darknet.errors import Place

_PANEL = "Device"

DataArgument = Annotated[
    Path, typer.Argument(metavar="DATA", help="The .data file that names the lists and classes.")
]
CfgArgument = Annotated[Path, typer.Argument(metavar="CFG", help="The network's .cfg file.")]
WeightsArgument = Annotated[Path, typer.Argument(metavar="WEIGHTS", help="Its .weights file.")]

Device = Annotated[
    str | None,
    typer.Option(
        "--device",
        metavar="NAME",
        help="cpu, cuda, cuda:N, or auto (the default): a GPU if one works.",
        rich_help_panel=_PANEL,
    ),
]
Cpu = Annotated[bool, typer.Option("--cpu", help="Short for --device cpu.", rich_help_panel=_PANEL)]
Gpu = Annotated[
    bool, typer.Option("--gpu", help="Short for --device cuda.", rich_help_panel=_PANEL)
]
Threads = Annotated[
    int | None,
    typer.Option(
        "--threads",
        min=1,
        metavar="N",
        help="CPU threads. Default: every core that this process may use.",
        rich_help_panel=_PANEL,
    ),
]
Precision = Annotated[
    str,
    typer.Option(
        "--precision",
        metavar="NAME",
        help="fp32; on a GPU also tf32 or fp16.",
        rich_help_panel=_PANEL,
    ),
]
WorkspaceMb = Annotated[
    int | None,
    typer.Option(
        "--workspace-mb",
        min=0,
        metavar="MB",
        help="The most scratch memory that kernels may use.",
        rich_help_panel=_PANEL,
    ),
]
Letterbox = Annotated[
    bool | None,
    typer.Option(
        "--letterbox/--no-letterbox",
        help="Keep the aspect ratio when resizing. Default: the cfg's letter_box.",
        show_default=False,
    ),
]
Json = Annotated[
    str | None,
    typer.Option("--json", metavar="FILE", help="Write the results as JSON; - is standard output."),
]


def fraction_option(*flags: str, help: str) -> Any:
    """A flag whose value runs from 0 to 1."""

    def parse(value: str) -> float:
        text = str(value)
        try:
            number = float(text.replace(",", ".").removesuffix("%"))
        except ValueError:
            number = math.nan
        if 0 <= number <= 1 and "," not in text and "%" not in text:
            return number
        if "%" in text or number > 1:
            number /= 100
        fix = f"Did you mean {flags[0]} {number:g}?" if 0 <= number <= 1 else "Write it like 0.25."
        raise Place(f"{flags[0]} {text}").error("this is not a number from 0 to 1.", fix)

    return typer.Option(*flags, parser=parse, metavar="0..1", help=help)

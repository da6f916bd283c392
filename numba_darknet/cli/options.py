"""Arguments and flags that several commands share."""

import functools
import inspect
import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from numba_darknet.errors import Place
from numba_darknet.formats.files import descriptor_of
from numba_darknet.targets.device_flags import DeviceOptions as DeviceOptions
from numba_darknet.targets.device_flags import InferenceOptions as InferenceOptions
from numba_darknet.targets.device_flags import device_options

_PANEL = "Device"

DataArgument = Annotated[
    Path, typer.Argument(metavar="DATA", help="The .data file that names the lists and classes.")
]
CfgArgument = Annotated[
    Path,
    typer.Argument(
        metavar="CFG", help="The network's .cfg file. Or, for CFG WEIGHTS, a name from nd models."
    ),
]
WeightsArgument = Annotated[Path, typer.Argument(metavar="WEIGHTS", help="Its .weights file.")]
OptionalWeights = Annotated[
    Path | None,
    typer.Argument(metavar="[WEIGHTS]", help="Its .weights file. Default: random ones."),
]

TimeTraining = Annotated[
    bool, typer.Option("--train", help="Time a training step instead of a forward pass.")
]
TimedBatch = Annotated[
    int | None,
    typer.Option("--batch", min=1, metavar="N", help="Default: 1, or with --train the cfg's."),
]
TimedOverrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a cfg key, such as width=608."),
]
Seconds = Annotated[
    float, typer.Option("--seconds", min=0, max=3600, metavar="S", help="How long to measure.")
]

Device = Annotated[
    str | None,
    typer.Option(
        "--device",
        metavar="NAME",
        help="cpu, cuda, cuda:N, cuda-sim, or auto (the default): a GPU if one works.",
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
        help="fp32, half or int8; on a GPU also tf32 or fp16.",
        rich_help_panel=_PANEL,
    ),
]
Calibration = Annotated[
    Path | None,
    typer.Option(
        "--calibration",
        metavar="FILE",
        help="For --precision int8: the file from nd calibrate.",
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
Tiles = Annotated[
    bool,
    typer.Option("--tiles", help="Also look at overlapping tiles, to find small objects."),
]
Json = Annotated[
    str | None,
    typer.Option(
        "--json",
        metavar="FILE",
        help="Write the results as JSON; - is standard output.",
        callback=lambda target: "-" if target and descriptor_of(Path(target)) == 1 else target,
    ),
]
Overwrite = Annotated[
    bool,
    typer.Option("--overwrite", help="Also replace files that nd did not write, or were changed."),
]
Size = Annotated[
    str | None,
    typer.Option("--size", metavar="WxH", help="The network's input, like 416 or 640x384."),
]


def _device_flags(
    *,
    device: Device = None,
    cpu: Cpu = False,
    gpu: Gpu = False,
    threads: Threads = None,
    precision: Precision = "fp32",
    workspace_mb: WorkspaceMb = None,
) -> DeviceOptions:
    return device_options(device, cpu, gpu, threads, precision, workspace_mb)


def computes(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the device flags, which reach it as its keyword `computing`."""
    flags = list(inspect.signature(_device_flags).parameters.values())
    return with_flags(command, "computing", flags, _device_flags)


def _inference_flags(*, calibration: Calibration = None, **others: Any) -> InferenceOptions:
    return InferenceOptions(**_device_flags(**others), calibration=calibration)


def infers(command: Callable[..., None]) -> Callable[..., None]:
    """As `computes`, with --calibration too."""
    flags = list(inspect.signature(_device_flags).parameters.values())
    flags.append(inspect.signature(_inference_flags).parameters["calibration"])
    return with_flags(command, "computing", flags, _inference_flags)


def with_flags(
    command: Callable[..., None],
    keyword: str,
    flags: list[inspect.Parameter],
    gather: Callable[..., object],
) -> Callable[..., None]:
    """Gives a command those flags. It gets what `gather` makes of them, as that keyword."""
    own = inspect.signature(command)

    @functools.wraps(command)
    def extended(**given: Any) -> None:
        gathered = gather(**{flag.name: given.pop(flag.name) for flag in flags})
        command(**given, **{keyword: gathered})

    # Typer reads both the signature and the annotations.
    parameters = [*(one for one in own.parameters.values() if one.name != keyword), *flags]
    vars(extended)["__signature__"] = own.replace(parameters=parameters)
    extended.__annotations__ = {one.name: one.annotation for one in parameters}
    return extended


def parse_size(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    sides = re.fullmatch(r"([1-9][0-9]{0,4})(?:[xX,]([1-9][0-9]{0,4}))?", text.strip())
    if not sides:
        raise Place(f"--size {text}").error("this is not a size.", "Write it like 416 or 640x384.")
    return int(sides[1]), int(sides[2] or sides[1])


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


Thresh = Annotated[
    float, fraction_option("--thresh", help="The confidence that a box must exceed.")
]
TimeLimit = Annotated[
    float | None,
    typer.Option(
        "--time-limit", min=0, metavar="S", help="Leave a video or camera after this many seconds."
    ),
]

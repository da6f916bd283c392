"""From the user's `device` and its companions to a target."""

import re

from numba_darknet.errors import Place
from numba_darknet.targets.base import Target
from numba_darknet.targets.cpu.target import CpuTarget

MOST_THREADS = 1024


def open_target(
    device: str, threads: int | None, precision: str, workspace_mb: float | None
) -> Target:
    if threads is not None and not (isinstance(threads, int) and 1 <= threads <= MOST_THREADS):
        raise Place("threads").error(f"{threads!r} will not do.", f"Give 1 to {MOST_THREADS}.")
    if workspace_mb is not None and not (
        isinstance(workspace_mb, int | float) and workspace_mb >= 0
    ):
        raise Place("workspace_mb").error(f"{workspace_mb!r} will not do.", "Give 0 or more.")
    if precision not in ("fp32", "tf32", "fp16"):
        raise Place("precision").error(f"{precision!r} is unknown.", "Use fp32, tf32 or fp16.")
    if re.fullmatch(r"cuda(:\d+|-sim)?", str(device)):
        raise Place("device").error("this release cannot run on CUDA.", "Use the CPU.")
    if device not in ("auto", "cpu"):
        raise Place("device").error(f"{device!r} is unknown.", "Use auto or cpu.")
    if precision != "fp32":
        raise Place("precision").error(f"{precision} needs a GPU's tensor cores.", "Use fp32.")
    return CpuTarget(threads)

"""The flags that say where to compute, for commands and for their functions."""

from pathlib import Path
from typing import TypedDict

from numba_darknet.errors import Place


class DeviceOptions(TypedDict):
    device: str
    threads: int | None
    precision: str
    workspace_mb: int | None


class InferenceOptions(DeviceOptions):
    calibration: Path | None


def device_options(
    device: str | None,
    cpu: bool,
    gpu: bool,
    threads: int | None,
    precision: str,
    workspace_mb: int | None,
) -> DeviceOptions:
    """The keyword arguments that `load`, `train` and `evaluate` take for these flags."""
    wants_cpu = cpu or device == "cpu"
    wants_gpu = gpu or (device or "").startswith("cuda")
    if wants_cpu and wants_gpu:
        raise Place("--device").error(
            "both the CPU and a GPU are asked for.", "Give only one of --device, --cpu and --gpu."
        )
    if device in (None, "auto"):
        device = "cpu" if cpu else "cuda" if gpu else "auto"
    return DeviceOptions(
        device=str(device), threads=threads, precision=precision, workspace_mb=workspace_mb
    )

"""Which GPUs there are, and why one cannot be used."""

import ctypes
import importlib.util
import os
from functools import cache
from importlib import metadata

from numba_darknet.targets.cuda import driver as api
from numba_darknet.targets.cuda.chip import OLDEST, OLDEST_FOR_CUDA_13, Chip
from numba_darknet.targets.cuda.driver import Driver, DriverError

OLDEST_DRIVER = 12000  # release 525
INSTALL_DRIVER = (
    "Install driver 525 or newer from nvidia.com/drivers, or on Ubuntu run: "
    "sudo ubuntu-drivers install"
)


class Unusable(Exception):
    """`absent` tells a machine that has no GPU for us from one whose GPU does not work."""

    def __init__(self, cause: str, fix: str, absent: bool = False) -> None:
        super().__init__(f"{cause} {fix}".replace("\n", "; "))
        self.cause, self.fix, self.absent = cause, fix, absent


def has_extra() -> bool:
    return importlib.util.find_spec("numba_cuda") is not None


def install_command(driver: int = 13000, chip: Chip | None = None) -> str:
    """Names the extra that suits the driver, the GPU and what PyTorch has installed."""
    is_old = driver < 13000 or (chip is not None and chip.architecture < OLDEST_FOR_CUDA_13)
    has_cuda_12 = any(metadata.distributions(name="nvidia-cuda-runtime-cu12"))
    extra = "cuda12" if is_old or has_cuda_12 else "cuda"
    return f'In the project\'s folder, run: pip install ".[{extra}]"'


def version_text(version: int) -> str:
    return f"{version // 1000}.{version % 1000 // 10}"


@cache
def started_driver() -> Driver:
    try:
        driver = Driver(api.load_library())
    except OSError as error:
        cause = f"found no NVIDIA driver: {api.LIBRARY} cannot be loaded ({error})."
        fix = f"{INSTALL_DRIVER}\nA container needs access to the GPU: docker run --gpus all"
        raise Unusable(cause, fix, absent=True) from None
    try:
        driver.call("cuInit", 0)
        version = driver.get("cuDriverGetVersion")
    except DriverError as error:
        raise _not_started(error) from None
    if version < OLDEST_DRIVER:
        found, needed = version_text(version), version_text(OLDEST_DRIVER)
        cause = f"the NVIDIA driver is for CUDA {found}, and {needed} or later is needed."
        raise Unusable(cause, INSTALL_DRIVER)
    return driver


def _not_started(error: DriverError) -> Unusable:
    if error.status == api.CUDA_ERROR_STUB_LIBRARY:
        cause = f"the {api.LIBRARY} that loads is the CUDA toolkit's stub, and a driver is needed."
        fix = f"Take the stubs folder out of LD_LIBRARY_PATH. {INSTALL_DRIVER}"
        return Unusable(cause, fix, absent=True)
    if error.status == api.CUDA_ERROR_NO_DEVICE:
        if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
            cause = f"the NVIDIA driver finds no GPU with CUDA_VISIBLE_DEVICES={visible!r}."
            return Unusable(cause, "To show it all, run: unset CUDA_VISIBLE_DEVICES", absent=True)
        fix = f"One with compute capability {OLDEST / 10} or more is needed. Run: nvidia-smi"
        return Unusable("the NVIDIA driver finds no GPU.", fix, absent=True)
    return Unusable(
        f"the NVIDIA driver does not start: {error}.",
        "After a driver's update, restart the machine. To see the driver's state, run: nvidia-smi",
    )


def chips(driver: Driver) -> list[Chip]:
    return [_describe(driver, index) for index in range(driver.get("cuDeviceGetCount"))]


def usable_chip(driver: Driver, index: int) -> Chip:
    count = driver.get("cuDeviceGetCount")
    if index >= count:
        cause = f"there is no GPU {index}: the driver finds {count}, numbered from 0."
        raise Unusable(cause, "To list them, run: nd doctor", absent=count == 0)
    chip = _describe(driver, index)
    if chip.architecture < OLDEST:
        cause = f"{chip.name} has compute capability {chip.architecture / 10}."
        raise Unusable(cause, f"Use a GPU with {OLDEST / 10} or more, or give --cpu.")
    return chip


def _describe(driver: Driver, index: int) -> Chip:
    device, name = driver.get("cuDeviceGet", index), ctypes.create_string_buffer(256)
    driver.call("cuDeviceGetName", name, len(name), device)
    major, minor, multiprocessors = (
        driver.get("cuDeviceGetAttribute", attribute, device)
        for attribute in (
            api.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
            api.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
            api.CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
        )
    )
    return Chip(name.value.decode(errors="replace"), 10 * major + minor, multiprocessors)

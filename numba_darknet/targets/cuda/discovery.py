"""Which GPUs there are, and why one cannot be used."""

import ctypes
import importlib.util
from functools import cache

from numba_darknet.targets.cuda import driver as api
from numba_darknet.targets.cuda.chip import OLDEST, Chip
from numba_darknet.targets.cuda.driver import Driver, DriverError

# Cubins from the CUDA 13 compilers load with any driver for CUDA 13.
OLDEST_DRIVER = 13000
INSTALL_EXTRA = 'In the project\'s folder, run: pip install ".[cuda]"'


class Unusable(Exception):
    """`absent` tells a machine that has no GPU for us from one whose GPU does not work."""

    def __init__(self, cause: str, fix: str, absent: bool = False) -> None:
        super().__init__(f"{cause} {fix}")
        self.cause, self.fix, self.absent = cause, fix, absent


def has_extra() -> bool:
    return importlib.util.find_spec("numba_cuda") is not None


def version_text(version: int) -> str:
    return f"{version // 1000}.{version % 1000 // 10}"


@cache
def started_driver() -> Driver:
    try:
        driver = Driver(api.load_library())
    except OSError:
        cause = f"no NVIDIA driver is installed: {api.LIBRARY} cannot be loaded."
        fix = "Install the driver, or start the container with access to the GPU."
        raise Unusable(cause, fix, absent=True) from None
    try:
        driver.call("cuInit", 0)
        version = driver.get("cuDriverGetVersion")
    except DriverError as error:
        if error.status in (api.CUDA_ERROR_NO_DEVICE, api.CUDA_ERROR_STUB_LIBRARY):
            fix = "Check nvidia-smi and CUDA_VISIBLE_DEVICES."
            raise Unusable("the NVIDIA driver finds no GPU.", fix, absent=True) from None
        raise Unusable(f"the NVIDIA driver does not start: {error}.", "Check nvidia-smi.") from None
    if version < OLDEST_DRIVER:
        cause = f"the NVIDIA driver is for CUDA {version_text(version)}, and 13.0 is needed."
        raise Unusable(cause, "Install driver 580 or newer.")
    return driver


def chips(driver: Driver) -> list[Chip]:
    return [_describe(driver, index) for index in range(driver.get("cuDeviceGetCount"))]


def usable_chip(driver: Driver, index: int) -> Chip:
    count = driver.get("cuDeviceGetCount")
    if index >= count:
        cause = f"there is no GPU {index}: the driver finds {count}, numbered from 0."
        raise Unusable(cause, "Run nd doctor to list them.", absent=count == 0)
    chip = _describe(driver, index)
    if chip.architecture < OLDEST:
        cause = f"{chip.name} has compute capability {chip.architecture / 10}."
        raise Unusable(cause, f"Use a GPU with {OLDEST / 10} or more, or the CPU.")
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

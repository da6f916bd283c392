"""The hardware and software that a figure belongs to."""

import os
import platform
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from numba_darknet.targets.cpu.machine import usable_cores

PACKAGES = (
    *("numba-darknet", "numba", "numpy", "ncnn", "openvino", "onnxruntime"),
    *("opencv-python-headless", "opencv-python", "torch"),
)
VECTOR_FLAGS = {"avx512f": "AVX-512", "avx2": "AVX2", "avx": "AVX", "asimd": "NEON"}


@dataclass(frozen=True)
class Machine:
    processor: str
    cores: int
    system: str
    versions: dict[str, str]


def others_cpu_seconds() -> float | None:
    """A clock of the time that other processes have had on our cores. Only Linux tells."""
    if sys.platform != "linux":
        return None
    ours = {f"cpu{core}" for core in os.sched_getaffinity(0)}
    rows = (line.split() for line in Path("/proc/stat").read_text().splitlines())
    user_nice_system = (int(ticks) for row in rows if row[0] in ours for ticks in row[1:4])
    return sum(user_nice_system) / os.sysconf("SC_CLK_TCK") - time.process_time()


def load_meter() -> Callable[[], float | None]:
    """Gives a call that tells how many of our cores other processes have kept busy since now."""
    start, before = time.perf_counter(), others_cpu_seconds()

    def busy() -> float | None:
        elapsed, after = time.perf_counter() - start, others_cpu_seconds()
        return None if before is None or after is None else max(0.0, (after - before) / elapsed)

    return busy


def describe_machine() -> Machine:
    versions = {"python": platform.python_version()}
    for package in PACKAGES:
        with suppress(PackageNotFoundError):
            versions[package] = version(package)
    system = f"{platform.system()} {platform.machine()}"
    return Machine(_processor(), usable_cores(), system, versions)


def _processor() -> str:
    if sys.platform == "darwin":
        return subprocess.check_output(
            ["sysctl", "-n", "machdep.cpu.brand_string"], text=True
        ).strip()
    facts = {}
    with suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            key, _, value = line.partition(":")
            facts[key.strip()] = value.strip()
    name = facts.get("model name") or platform.processor() or platform.machine()
    flags = facts.get("flags", facts.get("Features", "")).split()
    widest = next((title for flag, title in VECTOR_FLAGS.items() if flag in flags), None)
    return f"{name} ({widest})" if widest else name

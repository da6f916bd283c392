"""How many threads one network should get, given the kinds of core that Linux reports.

A launch's items are dealt out evenly, and the launch ends with its slowest thread. Two
hyper-threads share the vector units of one core, and an efficiency core has narrower ones.
"""

import os
from collections.abc import Collection
from pathlib import Path

from numba_darknet.targets.cpu.machine import text_of, usable_cores

DEVICES = Path("/sys/devices")
FULL_CAPACITY = 1024
# Intel's efficiency cores have half the vector width of their neighbours, and a lower clock.
ATOM_SPEED = 0.4
# So few threads wait little for each other, and gain from whatever a second hyper-thread adds.
FEW_THREADS = 4


def default_threads() -> int:
    usable, affinity = usable_cores(), getattr(os, "sched_getaffinity", None)
    if usable <= FEW_THREADS or affinity is None:
        return usable
    speeds = core_speeds(DEVICES, affinity(0))[:usable]
    # Slower cores join only if so many of them make up for the pace that they set.
    best = max(range(1, len(speeds) + 1), key=lambda count: count * speeds[count - 1])
    return max(best, FEW_THREADS)


def core_speeds(devices: Path, allowed: Collection[int]) -> list[float]:
    """For each physical core that has one of the `allowed` processors, fastest first."""
    atoms = _listed(devices / "cpu_atom" / "cpus")
    speeds = {}
    for number in allowed:
        folder = devices / "system" / "cpu" / f"cpu{number}"
        siblings = _listed(folder / "topology" / "thread_siblings_list")
        capacity = text_of(folder / "cpu_capacity").strip()
        speed = int(capacity) / FULL_CAPACITY if capacity.isdigit() else 1.0
        speeds[min(siblings, default=number)] = min(speed, ATOM_SPEED) if number in atoms else speed
    return sorted(speeds.values(), reverse=True)


def _listed(path: Path) -> set[int]:
    """The numbers in a list such as 0-3,8."""
    spans = (part.split("-") for part in text_of(path).replace(",", " ").split())
    return {number for span in spans for number in range(int(span[0]), int(span[-1]) + 1)}

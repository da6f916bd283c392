"""Runs one kernel on NumPy arrays, without the GIL.

This is for the work around a network, such as resizing pictures. The kernel is a `@device` function
of one record, whose pointers wrap contiguous arrays: `Floats(array)`, `Bytes(array)`.
"""

import ctypes
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from numba_darknet.kernels.language import Buffer, Floats, Width, device
from numba_darknet.kernels.records import Record, layout_of, pack
from numba_darknet.targets.base import Launch, Program
from numba_darknet.targets.cache import Variant
from numba_darknet.targets.cpu.loader import NativeKernel, loader
from numba_darknet.targets.cpu.machine import this_machine
from numba_darknet.targets.cpu.target import CpuTarget

Arguments = TypeVar("Arguments", bound=Record)


class HostJob(Record):
    body: Callable[..., None]
    arguments: Record


@device
def _run_body(job: HostJob, item: int, scratch: Floats) -> None:
    job.body(job.arguments)


def vector_width() -> Width:
    """The widest vector of this processor, for `lanes(width, first)`."""
    return Width(this_machine().width.lanes)


def run(body: Callable[[Arguments], None], arguments: Arguments) -> None:
    """Calls `body` once, in the calling thread."""
    _call(_run_body, HostJob(body, arguments), 1, None)


def run_items(launch: Launch) -> None:
    """Runs all of a launch's items in the calling thread."""
    scratch = np.empty(launch.scratch, np.float32)
    _call(launch.entry, launch.job, launch.items, scratch.ctypes.data)


def program(launch: Launch, threads: int) -> Program:
    """For a launch that is repeated: `run_on` puts arrays in the places of its `Buffer`s."""
    return CpuTarget(threads).program([launch], _address)


def _call(entry: Callable[..., None], job: Record, items: int, scratch: int | None) -> None:
    (address,) = loader().addresses([Variant(entry, layout_of(job))])
    words = pack(job, _address)
    kernel, record = NativeKernel(address), (ctypes.c_int64 * len(words))(*words)
    for item in range(items):
        kernel(record, item, scratch)


def _address(memory: Buffer | NDArray[Any]) -> int:
    return 0 if isinstance(memory, Buffer) else memory.ctypes.data

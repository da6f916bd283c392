"""Runs one kernel on NumPy arrays, in the calling thread and without the GIL.

This is for the work around a network, such as resizing pictures. The kernel is a `@device` function
of one record, whose pointers wrap contiguous arrays: `Floats(array)`, `Bytes(array)`.
"""

import ctypes
from collections.abc import Callable
from typing import TypeVar

from numba_darknet.kernels.language import Floats, Width, device
from numba_darknet.kernels.records import Record, layout_of, pack
from numba_darknet.targets.cache import Variant
from numba_darknet.targets.cpu.loader import NativeKernel, loader
from numba_darknet.targets.cpu.machine import this_machine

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
    job = HostJob(body, arguments)
    (address,) = loader().addresses([Variant(_run_body, layout_of(job))])
    words = pack(job, lambda array: array.ctypes.data)
    NativeKernel(address)((ctypes.c_int64 * len(words))(*words), 0, None)

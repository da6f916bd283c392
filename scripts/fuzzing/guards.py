"""Runs CPU kernels with each of their buffers between pages that cannot be touched.

A stray access ends the process with a segmentation fault. A stray write that stays within the page
changes a canary, and raises `OutOfBounds`.
"""

import ctypes
import mmap
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import groupby
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
from numpy.typing import NDArray

from numba_darknet.kernels.language import Buffer
from numba_darknet.kernels.passes import Source
from numba_darknet.kernels.records import Record, pointers_in
from numba_darknet.kernels.tensor import Tensor, padded
from numba_darknet.targets.base import ALIGNMENT, Launch, Program
from numba_darknet.targets.cpu import host
from numba_darknet.targets.cpu.loader import NativeKernel
from numba_darknet.targets.cpu.program import CpuProgram
from numba_darknet.targets.cpu.target import CpuTarget

ROOM = 1 << 30  # for one buffer; the system backs only the pages that are used
_MOAT = 1 << 36  # wider than any 32-bit index can reach
_CANARY = b"\xa5" * 256


class OutOfBounds(Exception):
    pass


class Region(NamedTuple):
    """`size` bytes at `address`, or nowhere for scratch. `slack` more may be read."""

    address: int
    size: int
    slack: int = 0

    @classmethod
    def of(cls, array: NDArray[Any]) -> "Region":
        start, end = np.lib.array_utils.byte_bounds(array)
        return cls(start, end - start)

    @property
    def content(self) -> bytes:
        return ctypes.string_at(self.address, self.size)

    def canary(self, before: bool) -> int:
        return self.address - len(_CANARY) if before else self.address + self.size


@cache
def _room(number: int) -> int:
    memory = mmap.mmap(-1, ROOM + 2 * _MOAT, mmap.MAP_PRIVATE, prot=0)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(memory))
    start = np.frombuffer(memory, np.uint8).ctypes.data + _MOAT
    access = mmap.PROT_READ | mmap.PROT_WRITE
    if ctypes.CDLL(None).mprotect(ctypes.c_void_p(start), ctypes.c_size_t(ROOM), access):
        raise MemoryError("cannot map a guarded buffer")
    return int(start)


def run_guarded(launches: Sequence[Launch], region_of: Callable[[Any], Region]) -> None:
    """One launch or one chain. It runs on copies, twice: each against a guard by its start, and
    then by its end."""
    pointers = (pointer for launch in launches for pointer in pointers_in(launch.job))
    regions = {id(p.memory): region_of(p.memory) for p in pointers if p.memory is not None}
    for at_end in False, True:
        copies = {
            key: _guarded_copy(region, number, at_end)
            for number, (key, region) in enumerate(regions.items(), start=1)
        }
        _run_on(launches, copies, at_end)
    written = [
        (regions[key], copy) for key, copy in copies.items() if copy.content != regions[key].content
    ]
    for region, copy in written:
        ctypes.memmove(region.address, copy.address, copy.size)


def _guarded_copy(region: Region, room: int, at_end: bool) -> Region:
    """Its other side has a canary."""
    copy = region._replace(address=_room(room) + at_end * (ROOM - region.size - region.slack))
    if region.address:
        ctypes.memmove(copy.address, region.address, region.size)
    ctypes.memmove(copy.canary(at_end), _CANARY, len(_CANARY))
    return copy


def _run_on(launches: Sequence[Launch], copies: Mapping[int, Region], at_end: bool) -> None:
    program = CpuProgram(launches, lambda memory: copies[id(memory)].address, threads=1)
    for step in program._steps:
        scratch = _guarded_copy(Region(0, 4 * padded(step.scratch, ALIGNMENT)), 0, at_end)
        kernel, job = NativeKernel(step.function), step.words.ctypes.data
        for item in range(step.items):
            kernel(job, item, scratch.address)
        for copy in scratch, *copies.values():
            if ctypes.string_at(copy.canary(at_end), len(_CANARY)) != _CANARY:
                names = ", ".join(launch.name for launch in launches)
                raise OutOfBounds(f"layer {launches[0].layer}, {names}, writes outside a buffer")


class GuardedProgram(Program):
    def __init__(self, launches: Sequence[Launch], address_of: Callable[[Buffer], int]) -> None:
        self._launches, self._address_of = launches, address_of

    def run(self) -> None:
        self.run_on({})

    def run_on(self, arrays: Mapping[Buffer, NDArray[np.float32]]) -> bool:
        def region_of(memory: Buffer | NDArray[Any]) -> Region:
            if not isinstance(memory, Buffer):
                return Region.of(memory)
            if memory in arrays:
                return Region.of(arrays[memory])
            if memory.initial is not None and memory.initial.ctypes.data == self._address_of(
                memory
            ):
                return Region.of(memory.initial)  # lent by the host, with no room past its end
            size = 4 * padded(memory.floats, ALIGNMENT)
            return Region(self._address_of(memory), size, slack=4 * ALIGNMENT)

        for _, together in groupby(self._launches, lambda launch: launch.chain or object()):
            run_guarded(list(together), region_of)
        return True

    def timed_run(self) -> NDArray[np.float64]:
        raise NotImplementedError("guarded kernels are not worth timing")


class GuardedTarget(CpuTarget):
    """Schedules for its number of threads, and runs all items in the caller's."""

    def program(self, launches: Sequence[Launch], address_of: Callable[[Buffer], int]) -> Program:
        return GuardedProgram(launches, address_of)


@contextmanager
def guarded() -> Iterator[None]:
    """Within it, networks on the CPU and the kernels that work on pictures are all guarded."""

    def call(entry: Callable[..., None], job: Record, items: int, scratch: int | None) -> None:
        run_guarded([Launch(entry.__name__, entry, job, items)], Region.of)

    with (
        mock.patch("numba_darknet.targets.choice.CpuTarget", GuardedTarget),
        mock.patch.multiple(
            host,
            CpuTarget=GuardedTarget,
            _call=call,
            run_items=lambda launch: run_guarded([launch], Region.of),
        ),
    ):
        yield


def check_tensors(launch: Launch) -> None:
    """Without running it: each tensor that a launch names lies within its buffer."""
    for tensor in _tensors_in(launch.job):
        if not isinstance(tensor.data.memory, Buffer) or not tensor.pixels * tensor.c:
            continue
        if isinstance(tensor, Source):
            last = (tensor.n - 1) * tensor.image_step + (tensor.c - 1) * tensor.channel_step
            last += (tensor.h * tensor.w - 1) * tensor.pixel_step
        else:
            last = (tensor.pixels - 1) * tensor.step + tensor.c - 1
        first, room = tensor.data.offset, padded(tensor.data.memory.floats, ALIGNMENT)
        name = f"layer {launch.layer}, {launch.name},"
        if not 0 <= first <= first + last < room:
            raise OutOfBounds(f"{name} names floats {first} to {first + last} of {room}")
        if max(tensor.pixels, tensor.c) >= 2**31:
            raise OutOfBounds(f"{name} has more pixels or channels than kernels can count")


def _tensors_in(record: Record) -> Iterator[Tensor | Source]:
    for value in vars(record).values():
        if isinstance(value, Tensor | Source):
            yield value
        elif isinstance(value, Record):
            yield from _tensors_in(value)

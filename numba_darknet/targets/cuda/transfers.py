"""Copies between the host and a GPU, through pinned memory.

An upload returns at once and takes effect in order with the kernels. While those are busy, a large
one crosses the bus on a stream of its own, into a waiting place on the GPU, so that only a quick
copy within the GPU has to wait for its turn.
"""

import ctypes
import threading
from collections import deque
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from numba_darknet.targets.cuda.driver import (
    CU_EVENT_DISABLE_TIMING,
    CU_STREAM_NON_BLOCKING,
    Driver,
)

SMALL_BYTES, LARGE_BYTES = 2**16, 2**21
MOST_SLOTS = 256


class Slot:
    """Pinned memory, which is free again once `used` has happened."""

    def __init__(self, driver: Driver, size: int) -> None:
        self.address: int = driver.get("cuMemHostAlloc", size, 0)
        self.bytes = np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(self.address))
        self.arrived: int = driver.get("cuEventCreate", CU_EVENT_DISABLE_TIMING)
        self.used: int = driver.get("cuEventCreate", CU_EVENT_DISABLE_TIMING)
        self.waiting_place = 0


class Ring:
    """Slots of one size, oldest first. It grows only when the host runs ahead of the GPU."""

    def __init__(self, driver: Driver, size: int) -> None:
        self._driver, self.size = driver, size
        self._slots = deque([Slot(driver, size)])

    def take(self) -> Slot:
        driver, slots = self._driver, self._slots
        if not driver.is_done("cuEventQuery", slots[0].used):
            with suppress(MemoryError):
                if len(slots) < MOST_SLOTS:
                    slots.appendleft(Slot(driver, self.size))
            driver.call("cuEventSynchronize", slots[0].used)
        slots.rotate(-1)
        return slots[-1]


class Transfers:
    """The GPU's context must be current in every call."""

    def __init__(self, driver: Driver, stream: int) -> None:
        self._driver, self._stream = driver, stream
        self._side_stream = driver.get("cuStreamCreate", CU_STREAM_NON_BLOCKING)
        self._small, self._large = Ring(driver, SMALL_BYTES), Ring(driver, LARGE_BYTES)
        self._turn = threading.Lock()

    def upload(self, address: int, values: NDArray[Any]) -> None:
        driver, data = self._driver, values.reshape(-1).view(np.uint8)
        ring = self._small if data.size <= SMALL_BYTES else self._large
        with self._turn:
            overlap = ring is self._large and not driver.is_done("cuStreamQuery", self._stream)
            for start in range(0, data.size, ring.size):
                part, slot = data[start : start + ring.size], ring.take()
                slot.bytes[: part.size] = part
                self._send(slot, address + start, part.size, overlap)
                driver.call("cuEventRecord", slot.used, self._stream)

    def _send(self, slot: Slot, address: int, size: int, overlap: bool) -> None:
        driver, stream, side = self._driver, self._stream, self._side_stream
        if overlap and not slot.waiting_place:
            with suppress(MemoryError):  # then the upload waits for the kernels
                slot.waiting_place = driver.get("cuMemAlloc_v2", slot.bytes.size)
        if overlap and slot.waiting_place:
            driver.call("cuMemcpyHtoDAsync_v2", slot.waiting_place, slot.address, size, side)
            driver.call("cuEventRecord", slot.arrived, side)
            driver.call("cuStreamWaitEvent", stream, slot.arrived, 0)
            driver.call("cuMemcpyDtoDAsync_v2", address, slot.waiting_place, size, stream)
        else:
            driver.call("cuMemcpyHtoDAsync_v2", address, slot.address, size, stream)

    def download(self, address: int, out: NDArray[Any]) -> None:
        driver, data = self._driver, out.reshape(-1).view(np.uint8)
        ring = self._small if data.size <= SMALL_BYTES else self._large
        with self._turn:
            for start in range(0, data.size, ring.size):
                part, slot = data[start : start + ring.size], ring.take()
                source = address + start
                driver.call("cuMemcpyDtoHAsync_v2", slot.address, source, part.size, self._stream)
                driver.call("cuStreamSynchronize", self._stream)
                part[:] = slot.bytes[: part.size]

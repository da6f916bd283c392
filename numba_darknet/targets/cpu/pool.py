"""Worker threads. They compute, sleep and wake each other in native code, without the GIL."""

import ctypes
import os
import sys
import threading
from functools import cache
from typing import Any

import numpy as np

from numba_darknet.kernels.language import Words
from numba_darknet.kernels.records import layout_of, pack
from numba_darknet.system.forking import no_fork
from numba_darknet.targets.base import aligned_zeros
from numba_darknet.targets.cache import Variant
from numba_darknet.targets.cpu.loader import NativeKernel, keep_for_ever, loader
from numba_darknet.targets.cpu.machine import usable_cores
from numba_darknet.targets.cpu.replay import ALARMS, LINE, LOCK, Crew, take_part

REPLAY = Variant(take_part, layout_of(Crew(Words(), 0, 0, 0, 0)))


class Pool:
    """The caller's thread and `threads - 1` workers. Runs from several callers take turns."""

    def __init__(self, threads: int) -> None:
        control = aligned_zeros(ALARMS + LINE * threads, np.int64)
        control[ALARMS + LINE + LOCK :: LINE] = [_held_lock() for _ in range(1, threads)]
        python = ctypes.pythonapi
        functions = _yield_core(), python.PyThread_acquire_lock, python.PyThread_release_lock
        addresses = (ctypes.cast(function, ctypes.c_void_p).value or 0 for function in functions)
        words = pack(Crew(Words(control), threads, *addresses), lambda array: array.ctypes.data)
        self._crew = (ctypes.c_int64 * len(words))(*words)
        self._take_part = NativeKernel(*loader().addresses([REPLAY]))
        self._turn = threading.Lock()
        keep_for_ever((self, control))
        for thread in range(1, threads):
            arguments, name = (self._crew, -thread, None), f"nd-worker-{thread}"
            threading.Thread(target=self._take_part, args=arguments, name=name, daemon=True).start()

    @property
    def busy(self) -> bool:
        return self._turn.locked()

    def run(self, table: int) -> None:
        # A run clears the counters of the next, so a child must not inherit half of one.
        with no_fork, self._turn:
            self._take_part(self._crew, table, None)


def _held_lock() -> int:
    """One of the interpreter's C locks, which are the same to call on every system."""
    allocate = ctypes.PYFUNCTYPE(ctypes.c_void_p)(("PyThread_allocate_lock", ctypes.pythonapi))
    acquire = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_int)
    lock: int = allocate()
    acquire(("PyThread_acquire_lock", ctypes.pythonapi))(lock, 1)
    return lock


def _yield_core() -> Any:
    if sys.platform == "win32":
        return ctypes.windll.kernel32.SwitchToThread
    return ctypes.CDLL(None).sched_yield


def pool(threads: int) -> Pool:
    """An idle pool of that size. There are as many as the cores can run side by side."""
    pools, most = _pools(threads)
    for candidate in pools:
        if not candidate.busy:
            return candidate
    with no_fork, _growing:
        if len(pools) < most:
            pools.append(Pool(threads))
    return pools[-1]


@cache
def _pools(threads: int) -> tuple[list[Pool], int]:
    return [], max(1, usable_cores() // threads)


_growing = threading.Lock()
if hasattr(os, "register_at_fork"):  # a child has none of its parent's threads
    os.register_at_fork(after_in_child=_pools.cache_clear)

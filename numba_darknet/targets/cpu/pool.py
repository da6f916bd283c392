"""Worker threads. They compute in native code, and sleep in Python when there is nothing to do."""

import ctypes
import os
import sys
import threading
from functools import cache

import numpy as np

from numba_darknet.kernels.language import Words
from numba_darknet.kernels.records import layout_of, pack
from numba_darknet.system.forking import no_fork
from numba_darknet.targets.base import aligned_zeros
from numba_darknet.targets.cache import Variant
from numba_darknet.targets.cpu.loader import NativeKernel, keep_for_ever, loader
from numba_darknet.targets.cpu.machine import usable_cores
from numba_darknet.targets.cpu.replay import CONTROL_WORDS, Crew, take_part

REPLAY = Variant(take_part, layout_of(Crew(Words(), 0, 0)))


class Pool:
    """The caller's thread and `threads - 1` workers. Runs from several callers take turns."""

    def __init__(self, threads: int) -> None:
        control = aligned_zeros(CONTROL_WORDS, np.int64)
        words = pack(Crew(Words(control), threads, _yield_core()), lambda array: array.ctypes.data)
        self._crew = (ctypes.c_int64 * len(words))(*words)
        self._take_part = NativeKernel(*loader().addresses([REPLAY]))
        self._turn = threading.Lock()
        self._alarms = [threading.Lock() for _ in range(1, threads)]
        keep_for_ever((self, control))
        for thread, alarm in enumerate(self._alarms, 1):
            alarm.acquire()
            name = f"nd-worker-{thread}"
            threading.Thread(
                target=self._work, args=(thread, alarm), name=name, daemon=True
            ).start()

    @property
    def busy(self) -> bool:
        return self._turn.locked()

    def run(self, table: int) -> None:
        with self._turn:
            for alarm in self._alarms:
                if alarm.locked():
                    alarm.release()
            self._take_part(self._crew, table, None)

    def _work(self, thread: int, alarm: threading.Lock) -> None:
        while alarm.acquire():
            self._take_part(self._crew, -thread, None)


def _yield_core() -> int:
    if sys.platform == "win32":
        function = ctypes.windll.kernel32.SwitchToThread
    else:
        function = ctypes.CDLL(None).sched_yield
    return ctypes.cast(function, ctypes.c_void_p).value or 0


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

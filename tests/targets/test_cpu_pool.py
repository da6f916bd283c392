import threading
import time
from functools import cache
from itertools import pairwise

import numpy as np
import pytest

from numba_darknet.kernels.language import Floats, Words, device
from numba_darknet.kernels.records import Record
from numba_darknet.targets.base import Launch
from numba_darknet.targets.cpu import pool as pools
from numba_darknet.targets.cpu.program import CpuProgram
from numba_darknet.targets.cpu.replay import FAN_OUT
from numba_darknet.targets.cpu.words import fetch_add, pause, peek


def test_callers_get_pools_of_their_own_while_cores_are_left(monkeypatch):
    monkeypatch.setattr(pools, "usable_cores", lambda: 11)
    monkeypatch.setattr(pools, "_pools", cache(pools._pools.__wrapped__))
    first = pools.pool(5)
    assert pools.pool(5) is first
    with first._turn:
        second = pools.pool(5)
        assert second is not first
        with second._turn:
            assert pools.pool(5) in (first, second)
    assert pools.pool(5) is first


class Counting(Record):
    """Each item adds to its own cell what the launch before has left in all cells of its row."""

    before: Words
    count: int
    cells: Words


@device
def count_up(job: Counting, item: int, scratch: Floats) -> None:
    total = 1
    for index in range(job.count):
        total += job.before[index]
    job.cells[item] = (job.cells[item] + total) & 0xFFFFF


def counting_program(sizes, threads):
    rows = [np.zeros(size, np.int64) for size in (0, *sizes)]
    launches = [
        Launch("count", count_up, Counting(Words(before), len(before), Words(row)), len(row))
        for before, row in pairwise(rows)
    ]
    return rows, CpuProgram(launches, lambda array: array.ctypes.data, threads)


@pytest.mark.parametrize("threads", [1, 2, 3, 11, 70])
def test_every_item_runs_once_and_sees_all_of_the_launch_before(threads):
    sizes = [1, 5, 0, 2, threads, threads + 1, 64, 65, 1000, 1]
    rows, program = counting_program(sizes, threads)
    expected = [0] * len(rows)
    for run in range(30):
        if run % 10 == 9:
            time.sleep(0.05)  # the workers fall asleep
        program.run()
        for index in range(1, len(rows)):
            total = 1 + len(rows[index - 1]) * expected[index - 1]
            expected[index] = (expected[index] + total) & 0xFFFFF
        assert [set(row) for row in rows if len(row)] == [
            {value} for value, row in zip(expected, rows, strict=True) if len(row)
        ]


class Meeting(Record):
    arrived: Words
    count: int


@device
def meet(job: Meeting, item: int, scratch: Floats) -> None:
    """Ends only once every item has a thread of its own, or the test gives up."""
    fetch_add(job.arrived, 1)
    while peek(job.arrived) < job.count:
        pause()


def test_every_worker_wakes_though_other_workers_must_wake_it():
    threads, arrived = FAN_OUT + 3, np.zeros(1, np.int64)
    launch = Launch("meet", meet, Meeting(Words(arrived), threads), threads)
    program = CpuProgram([launch], lambda array: array.ctypes.data, threads)
    for _ in range(3):
        arrived[0] = 0
        giving_up = threading.Timer(60, arrived.fill, [1000])
        giving_up.start()
        program.run()
        giving_up.cancel()
        assert arrived[0] == threads
        time.sleep(0.1)

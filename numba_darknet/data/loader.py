"""Batches of augmented pictures, each prepared in the background while the one before trains."""

import math
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np
from numpy.typing import NDArray


class RowSource(Protocol):
    shape: tuple[int, int, int]

    def fill(self, out: NDArray[np.float32], iteration: int, index: int) -> NDArray[np.float32]:
        """Draw a picture into `out`, and return its truth."""


@dataclass(frozen=True)
class Batch:
    x: NDArray[np.float32]
    truth: list[NDArray[np.float32]] | NDArray[np.float32]
    # Waits for the array that the next batch will have as its `x`.
    next_x: Callable[[], NDArray[np.float32]] | None = None


class Loader:
    """Two buffers take turns, so a batch is valid until the next one is asked for."""

    def __init__(
        self,
        source_at: Callable[[int], RowSource],
        rows: range,
        largest: tuple[int, int, int],
        threads: int,
    ) -> None:
        """It makes those `rows` of each batch. An iteration's source may have a smaller shape."""
        self._source_at, self._rows = source_at, rows
        self._in_use = np.empty(len(rows) * math.prod(largest), np.float32)
        self._in_work = np.empty_like(self._in_use)
        self._pool = ThreadPoolExecutor(threads, thread_name_prefix="nd-loader")
        self._iteration_in_work: int | None = None
        self._jobs: list[Future[NDArray[np.float32]]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(cancel_futures=True)

    def batch(self, iteration: int) -> Batch:
        if self._iteration_in_work != iteration:
            self._abandon()
            self._start(iteration)
        truth = [job.result() for job in self._jobs]
        batch = Batch(self._x, truth, self._next_x)
        self._in_use, self._in_work = self._in_work, self._in_use
        self._start(iteration + 1)
        return batch

    def _next_x(self) -> NDArray[np.float32]:
        wait(self._jobs)  # their errors are raised when the batch is asked for
        return self._x

    def _start(self, iteration: int) -> None:
        self._iteration_in_work, source = iteration, self._source_at(iteration)
        shape = len(self._rows), *source.shape
        self._x = self._in_work[: math.prod(shape)].reshape(shape)
        self._jobs = [
            self._pool.submit(source.fill, row, iteration, index)
            for index, row in zip(self._rows, self._x, strict=True)
        ]

    def _abandon(self) -> None:
        for job in self._jobs:
            if not job.cancel():
                job.exception()  # waits, so that it no longer writes to the buffer

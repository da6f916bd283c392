"""Reading and saving pictures beside the network's work."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from itertools import repeat
from typing import ParamSpec, Self, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")


def work_ahead(
    work: Callable[[Item], Result], items: Iterable[Item], depth: int = 2, threads: int = 0
) -> Generator[Future[Result]]:
    """A future per item, in order; threads stay `depth` items ahead, which bounds the memory."""
    pool = ThreadPoolExecutor(threads or depth)
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > depth:
                yield pending.popleft()
        while pending:
            yield pending.popleft()
    finally:
        pool.shutdown(cancel_futures=True)


def read_ahead(items: Generator[Item], depth: int = 3) -> Generator[Item]:
    """The same items, which a thread produces up to `depth` ahead."""

    def following(source: Iterator[Item]) -> Item | None:
        return next(source, None)

    with closing(items), closing(work_ahead(following, repeat(items), depth, 1)) as futures:
        for future in futures:
            if (item := future.result()) is None:
                return
            yield item


class WorkBehind:
    """Work that nobody waits for, until more than `depth` pieces are pending.

    A piece's error is raised by a later `submit`, or on leaving the `with`, which finishes all.
    """

    def __init__(self, threads: int, depth: int) -> None:
        self._pool, self._depth = ThreadPoolExecutor(threads), depth
        self._pending: deque[Future[object]] = deque()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._pool.shutdown()
        while self._pending and kind is None:
            self._pending.popleft().result()

    def submit(
        self, work: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Future[Result]:
        future = self._pool.submit(work, *args, **kwargs)
        self._pending.append(future)  # type: ignore[arg-type]
        while len(self._pending) > self._depth:
            self._pending.popleft().result()
        return future

"""Reading and saving pictures beside the network's work.

The futures and queues of `concurrent.futures` take locks in Python code, which Ctrl-C in the
calling thread can leave held. So only the interpreter's own locks and queues are used here.
"""

import weakref
from _thread import start_new_thread
from collections import deque
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from contextvars import copy_context
from functools import partial
from itertools import repeat
from queue import SimpleQueue
from threading import Lock
from typing import Any, Generic, ParamSpec, Self, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")


class Task(Generic[Result]):
    _result: Result

    def __init__(self, work: Callable[[], Result]) -> None:
        self.is_cancelled = False
        self._work, self._context = work, copy_context()
        self._error: BaseException | None = None
        self._unfinished = Lock()
        self._unfinished.acquire()

    def wait(self) -> None:
        with self._unfinished:
            pass

    def result(self) -> Result:
        self.wait()
        if self._error:
            raise self._error
        return self._result

    def run(self) -> None:
        try:
            if not self.is_cancelled:
                self._result = self._context.run(self._work)
        except BaseException as error:
            self._error = error
        del self._work
        self._unfinished.release()


class _Workers:
    """Threads that start tasks in the order given. They end when this object is dropped."""

    def __init__(self, count: int) -> None:
        self._unstarted = count
        self._queue: SimpleQueue[object] = SimpleQueue()
        self._farewell = weakref.ref(self, self._queue.put)

    def submit(self, work: Callable[[], Result]) -> Task[Result]:
        if self._unstarted:
            self._unstarted -= 1
            start_new_thread(_serve, (self._queue, self._farewell))  # `Thread` waits on an `Event`
        self._queue.put(task := Task(work))
        return task


def _serve(queue: SimpleQueue[object], farewell: object) -> None:
    while isinstance(task := queue.get(), Task):
        task.run()
        del task
    queue.put(farewell)


def work_ahead(
    work: Callable[[Item], Result], items: Iterable[Item], depth: int = 2, threads: int = 0
) -> Generator[Task[Result]]:
    """An ended task per item, in order. Threads stay `depth` items ahead, to bound the memory."""
    workers = _Workers(threads or depth)
    pending: deque[Task[Result]] = deque()
    try:
        for item in items:
            pending.append(workers.submit(partial(work, item)))
            if len(pending) > depth:
                yield _oldest(pending)
        while pending:
            yield _oldest(pending)
    finally:
        del workers  # a traceback may keep this frame
        for task in pending:
            task.is_cancelled = True
        for task in pending:
            task.wait()


def _oldest(pending: deque[Task[Result]]) -> Task[Result]:
    pending[0].wait()
    return pending.popleft()


def read_ahead(items: Generator[Item], depth: int = 3) -> Generator[Item]:
    """The same items, which a thread produces up to `depth` ahead."""

    def following(source: Generator[Item]) -> Item | None:
        return next(source, None)

    with closing(items), closing(work_ahead(following, repeat(items), depth, 1)) as tasks:
        for task in tasks:
            if (item := task.result()) is None:
                return
            yield item


class WorkBehind:
    """Work that nobody waits for, until more than `depth` pieces are pending.

    A piece's error is raised by a later `submit`, or on leaving the `with`, which finishes all.
    """

    def __init__(self, threads: int, depth: int) -> None:
        self._workers, self._depth = _Workers(threads), depth
        self._pending: deque[Task[Any]] = deque()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        for task in self._pending:
            task.wait()
        while self._pending and kind is None:
            self._pending.popleft().result()

    def submit(
        self, work: Callable[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Task[Result]:
        self._pending.append(task := self._workers.submit(partial(work, *args, **kwargs)))
        while len(self._pending) > self._depth:
            _oldest(self._pending).result()
        return task

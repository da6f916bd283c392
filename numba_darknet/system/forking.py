"""Makes a fork wait until no other thread is inside the engine.

A child has only the thread that forked. Whatever the others held would stay held for ever: a
network's lock, the compiler's locks, a half-imported module, a half-made update of the weights.
So the engine takes its locks as in `with no_fork, lock:`.

KeyboardInterrupt can arrive between any two steps of a Python `__enter__` or `__exit__`, and would
leave a lock held. That is why every `with` here enters and leaves a lock of the interpreter's own.
"""

# These take locks before a fork that the threads we wait for may need. Handlers run in the reverse
# order of their registration, so they must have theirs before we do.
import concurrent.futures.thread  # noqa: F401
import logging  # noqa: F401
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any, ParamSpec, TypeVar
from weakref import WeakSet

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class _Gate:
    """Each thread holds a lock of its own while it is inside, and a fork takes them all."""

    def __init__(self) -> None:
        self._local = threading.local()
        self._start_afresh()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(
                before=self._shut, after_in_parent=self._open, after_in_child=self._start_afresh
            )

    # As properties, these hand the `with` statement the lock's own methods.
    @property
    def __enter__(self) -> Any:
        lock = self._own_lock()
        # A thread that is inside already must not wait for a fork.
        if not lock._is_owned():  # noqa: SLF001
            with self._forking:
                self._locks.add(lock)
        return lock.__enter__

    @property
    def __exit__(self) -> Callable[[Any, Any, Any], None]:
        leave: Callable[[Any, Any, Any], None] = self._own_lock().__exit__
        return leave

    def __call__(self, function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        @wraps(function)
        def guarded(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
            with self:
                return function(*args, **kwargs)

        return guarded

    def _own_lock(self) -> Any:
        if not hasattr(self._local, "lock"):
            self._local.lock = threading.RLock()
        return self._local.lock

    def _shut(self) -> None:
        self._forking.acquire()
        self._local.taken = [lock for lock in self._locks if lock is not self._own_lock()]
        for lock in self._local.taken:
            lock.acquire()

    def _open(self) -> None:
        for lock in *vars(self._local).pop("taken", ()), self._forking:
            with suppress(RuntimeError):  # Ctrl-C ended the wait, or the fork began before import
                lock.release()

    def _start_afresh(self) -> None:
        self._forking = threading.RLock()
        self._locks: WeakSet[Any] = WeakSet([self._own_lock()])


no_fork = _Gate()
"""A context or a decorator. What it encloses must not wait for work of another thread's."""

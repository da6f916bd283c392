"""Makes a fork wait until no other thread is inside the engine.

A child has only the thread that forked. Whatever the others held would stay held for ever: a
network's turn, the compiler's locks, a half-imported module, a half-made update of the weights.
"""

# These take locks before a fork that the threads we wait for may need. Handlers run in the reverse
# order of their registration, so they must have theirs before we do.
import concurrent.futures.thread  # noqa: F401
import logging  # noqa: F401
import os
import threading
from collections import Counter
from contextlib import ContextDecorator


class _Gate(ContextDecorator):
    """Any number of threads may be inside, and may nest. A fork shuts it until they have left."""

    def __init__(self) -> None:
        self._depths: Counter[int] = Counter()
        self._changed, self._forks = threading.Condition(), 0
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(
                before=self._shut, after_in_parent=self._open, after_in_child=self._start_afresh
            )

    def __enter__(self) -> None:
        thread = threading.get_ident()
        with self._changed:
            while self._forks and thread not in self._depths:
                self._changed.wait()
            self._depths[thread] += 1

    def __exit__(self, *error: object) -> None:
        thread = threading.get_ident()
        with self._changed:
            self._depths[thread] -= 1
            if not self._depths[thread]:
                del self._depths[thread]
                if self._forks:
                    self._changed.notify_all()

    def _shut(self) -> None:
        with self._changed:
            self._forks += 1
            self._changed.wait_for(lambda: self._depths.keys() <= {threading.get_ident()})

    def _open(self) -> None:
        with self._changed:
            self._forks = max(0, self._forks - 1)  # a fork may have begun before this import
            self._changed.notify_all()

    def _start_afresh(self) -> None:
        self._changed, self._forks = threading.Condition(), 0


no_fork = _Gate()
"""A context or a decorator. What it encloses must not wait for work of another thread's."""


class Turn:
    """A lock that no child process inherits in a held state."""

    def __init__(self) -> None:
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        no_fork.__enter__()
        try:
            self._lock.acquire()
        except BaseException:
            no_fork.__exit__()
            raise

    def __exit__(self, *error: object) -> None:
        self._lock.release()
        no_fork.__exit__()

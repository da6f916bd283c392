"""Ctrl-C and SIGTERM as a request to stop after the current step."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

# A scheduler signals every process, and mpiexec passes its own signal on: that is one request.
_ECHO_SECONDS = 1.0


@contextmanager
def deferred_interrupts() -> Iterator[Callable[[], bool]]:
    """Yields a function that says whether a stop was asked for. A later signal acts at once."""
    asked_at: float | None = None
    previous: dict[int, Any] = {}

    def restore() -> None:
        for number, handler in previous.items():
            signal.signal(number, handler)

    def note(number: int, _: object) -> None:
        nonlocal asked_at
        if asked_at is None:
            asked_at = time.monotonic()
        elif time.monotonic() - asked_at > _ECHO_SECONDS:
            restore()
            signal.raise_signal(number)

    # Only the main thread may set handlers, and only it would receive the signals.
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            previous[number] = signal.signal(number, note) or signal.SIG_DFL
    try:
        yield lambda: asked_at is not None
    finally:
        restore()

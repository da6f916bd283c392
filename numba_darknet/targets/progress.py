"""The line that tells a waiting user that kernels are being compiled."""

import sys
from collections.abc import Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")


def while_compiling(results: Iterable[Item], total: int, target: str) -> Iterator[Item]:
    """Passes `results` on, counting them on standard error."""
    stream = sys.stderr
    if total == 0 or stream is None:
        yield from results
        return
    title = f"Compiling {total} {target} kernel{'s' * (total != 1)} (once; they are kept on disk)"
    if not stream.isatty():
        print(f"{title} ...", file=stream, flush=True)
        yield from results
        return
    try:
        print(f"\r{title}: 0/{total}", end="", file=stream, flush=True)
        for done, result in enumerate(results, 1):
            print(f"\r{title}: {done}/{total}", end="", file=stream, flush=True)
            yield result
    finally:
        print("\r\x1b[K", end="", file=stream, flush=True)

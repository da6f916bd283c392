"""Errors and warnings that are the input's fault: where, what, and the fix."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

# Not a warnings filter, which would hold for the host program's other threads too.
_is_quiet = ContextVar("is_quiet", default=False)


class DarknetError(Exception):
    """Base of every error that is the input's fault. Its text is the whole message."""


class Faults(DarknetError):
    """Several errors in one. The text may show only the first of them."""

    faults: tuple[DarknetError, ...] = ()


class DarknetWarning(UserWarning):
    """Something in the input is doubtful, and the work goes on."""


@dataclass(frozen=True)
class Place:
    """A file and line, or another origin of a value, such as a command-line flag."""

    origin: Path | str
    line: int | None = None

    def __str__(self) -> str:
        return f"{self.origin}" if self.line is None else f"{self.origin}:{self.line}"

    def error(self, cause: str, fix: str) -> DarknetError:
        return DarknetError(f"{self}: {cause}\n{fix}")

    def warn(self, message: str) -> None:
        warn(f"{self}: {message}")


def warn(message: str) -> None:
    if not _is_quiet.get():
        warnings.warn(message, DarknetWarning, stacklevel=2)


def raise_all(errors: list[DarknetError], shown: int = 20) -> None:
    """Report several faults at once, so that they can be mended in one go."""
    if errors:
        lines = [str(error) for error in errors[:shown]]
        if len(errors) > shown:
            lines.append(f"... and {len(errors) - shown} more.")
        together = Faults("\n".join(lines))
        together.faults = tuple(each_fault(errors))
        raise together


def each_fault(errors: list[DarknetError]) -> Iterator[DarknetError]:
    for error in errors:
        yield from error.faults if isinstance(error, Faults) else [error]


@contextmanager
def collecting(faults: list[DarknetError]) -> Iterator[None]:
    """Note an error and go on, to look for more."""
    try:
        yield
    except DarknetError as error:
        faults.append(error)


@contextmanager
def without_warnings() -> Iterator[None]:
    """For reading a file that is read again elsewhere, where its doubts are told."""
    before = _is_quiet.set(True)
    try:
        yield
    finally:
        _is_quiet.reset(before)

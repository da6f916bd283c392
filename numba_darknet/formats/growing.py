"""Files that are written bit by bit during a long job, in constant memory."""

import json
import sys
import textwrap
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import IO, Self

from numba_darknet.formats.files import StrPath, atomic_write


class GrowingFile:
    """Like `atomic_write`, but only a failed write discards it: other errors keep the work."""

    def __init__(self, path: StrPath) -> None:
        self._draft = ExitStack()
        self.handle = self._draft.enter_context(self._open(path))

    def _open(self, path: StrPath) -> AbstractContextManager[IO[bytes]]:
        return atomic_write(path, marked=True)

    @property
    def is_open(self) -> bool:
        return not self.handle.closed

    @contextmanager
    def writing(self) -> Iterator[None]:
        with self._draft as draft:
            yield
            self._draft = draft.pop_all()

    def write(self, text: str) -> None:
        with self.writing():
            self.handle.write(text.encode(errors="surrogateescape"))

    def close(self) -> None:
        self._draft.close()


class JsonList:
    """A list that goes to a file, to standard output for "-", or nowhere for None.

    It is valid JSON however the `with` ends. Nothing is written before `begin` or `add`.
    """

    def __init__(self, target: StrPath | None, *, one_per_line: bool = False) -> None:
        self._target, self._indent = target, None if one_per_line else 1
        self.is_wanted = target is not None
        self._file: GrowingFile | None = None
        self._begun = self._filled = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._begun and (self._file is None or self._file.is_open):
            self._write("\n]\n" if self._filled else "]\n")
        if self._file:
            self._file.close()

    def begin(self) -> None:
        if self._target is not None and not self._begun:
            self._file = None if self._target == "-" else GrowingFile(self._target)
            self._begun = True
            self._write("[")

    def add(self, value: object) -> None:
        if self.is_wanted:
            self.begin()
            text = textwrap.indent(json.dumps(value, indent=self._indent, allow_nan=False), " ")
            self._write(f"{',' if self._filled else ''}\n{text}")
            self._filled = True

    def _write(self, text: str) -> None:
        if self._file:
            self._file.write(text)
        else:
            sys.stdout.write(text)
            sys.stdout.flush()

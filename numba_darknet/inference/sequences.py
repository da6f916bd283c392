"""Tracking in a command's sources. A sequence is a video, or a run of one folder's pictures."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

from numba_darknet.errors import Place
from numba_darknet.postprocess.results import Detection
from numba_darknet.tracking.tracker import Tracker
from numba_darknet.video.sources import Source


def sequences_of(sources: Sequence[Source]) -> Iterator[list[Source]]:
    for folder, group in groupby(sources, _folder):
        run = list(group)
        yield from ([source] for source in run) if folder is None else [run]


def in_order_of_time(sources: Sequence[Source]) -> list[Source]:
    """Folders and shells sort frame10 before frame2. Any other order is the user's, and stays."""
    ordered: list[Source] = []
    for sequence in sequences_of(sources):
        names = [str(source) for source in sequence]
        ordered += sorted(sequence, key=_by_numbers) if names == sorted(names) else sequence
    return ordered


def _folder(source: Source) -> Path | None:
    return source.parent if isinstance(source, Path) else None


def _by_numbers(source: Source) -> list[str | int]:
    parts = re.split("([0-9]+)", str(source))
    return [int(part) if place % 2 else part for place, part in enumerate(parts)]


class SequenceTracker:
    """A new `Tracker` for each sequence. The ids keep counting from one to the next."""

    def __init__(self, thresh: float, patience: int, line: Sequence[float] | None) -> None:
        self._settings = thresh, patience, line
        self.current = Tracker(*self._settings)
        self._sequence: object = None
        self._last_id = 0

    def update(
        self, source: Source, found: list[Detection], size: tuple[int, int]
    ) -> list[Detection]:
        sequence = _folder(source) or source
        # One video may be given twice, so equal is not enough.
        if not (sequence == self._sequence if _folder(source) else sequence is self._sequence):
            self.current = Tracker(*self._settings, self._last_id + 1)
            self._sequence = sequence
            self._check_line(source, size)
        tracked = self.current.update(found)
        self._last_id = max([self._last_id, *(one.track_id or 0 for one in tracked)])
        return tracked

    def _check_line(self, source: Source, size: tuple[int, int]) -> None:
        if line := self.current.line:
            spans = zip((line[0::2], line[1::2]), size, strict=True)
            if any(max(ends) <= 0 or min(ends) >= side for ends, side in spans):
                picture = f"the {size[0]}x{size[1]} pixels of {source}"
                Place("--line").warn(f"nothing can cross it, since it lies outside {picture}.")

"""How `nd detect` looks: tables or lines for pictures, and a bar for videos."""

import time
from collections import Counter, deque
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from rich.console import Console

from numba_darknet.cli.output import (
    above_bar,
    plain_table,
    printable,
    progress_bar,
    show_error,
)
from numba_darknet.errors import DarknetError
from numba_darknet.inference.detection_job import Finding, Watcher
from numba_darknet.inference.predictions import Item
from numba_darknet.postprocess.results import Detection
from numba_darknet.tracking.tracker import Tracker

_MOST_TABLES = 10  # more pictures than this get a line each
_MOST_ROWS = 1000  # and so does a picture with more objects than this
_TIMED_FRAMES = 30
_SECONDS_PER_LINE = 10  # of progress, where there is no terminal for a bar


class Pace:
    """Frames per second."""

    def __init__(self) -> None:
        self.frames = 0
        self._times: deque[float] = deque(maxlen=_TIMED_FRAMES)
        self._start = 0.0

    def tick(self, seconds: float) -> None:
        """A frame is done, of which `seconds` are known to have gone into it."""
        now = time.perf_counter()
        if not self.frames:
            self._start = now - seconds
            self._times.append(self._start)
        self._times.append(now)
        self.frames += 1

    @property
    def lately(self) -> float:
        return (len(self._times) - 1) / (self._times[-1] - self._times[0])

    @property
    def overall(self) -> float:
        return self.frames / (self._times[-1] - self._start)


class DetectionDisplay(Watcher):
    """On leaving the `with` without an error, it sums up."""

    def __init__(self, console: Console, items: Sequence[Item], out: Path | None) -> None:
        self._console, self._out = console, out
        self._pictures = sum(isinstance(item.source, Path) for item in items)
        self._bar = progress_bar(self._pictures > _MOST_TABLES or self._pictures < len(items))
        self._task = self._bar.add_task("Detecting", total=self._pictures)
        self._done: Counter[str] = Counter()
        self._names: Counter[str] = Counter()
        self._pace = Pace()
        self._last_number = 0
        self._tracked: tuple[Tracker, object] | None = None  # with its sequence's name
        self._start = self._last_line = time.perf_counter()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self._bar.live.stop()
        self._show_counts()  # also after Ctrl-C, which is how a camera is stopped
        if kind is None and self._done:
            self._show_summary()

    def found(self, finding: Finding) -> None:
        if finding.tracker is None:
            self._done["object"] += len(finding.detections)
        elif self._tracked is None or self._tracked[0] is not finding.tracker:
            self._show_counts()
            source = finding.item.source
            self._tracked = finding.tracker, source.parent if isinstance(source, Path) else source
        if finding.frame is None:
            self._done["picture"] += 1
            done = self._done["picture"]
            self._bar.update(
                self._task, description="Detecting", completed=done, total=self._pictures
            )
            self._show_picture(finding)
        else:
            self._done["frame"] += 1
            self._pace.tick(finding.seconds)
            self._last_number = finding.frame.number
            self._show_frame(finding, finding.frame.number, finding.frame.track.length)
        self._bar.start()  # only now, as compiling has a progress line of its own

    def footage_done(self, item: Item, seconds: float) -> None:
        if frames := self._pace.frames:
            dropped = self._last_number - frames
            late = f", {dropped} more dropped to keep up" if dropped else ""
            found = "" if self._tracked else f"; {_by_name(self._names)}"
            pace = f"{_count(frames, 'frame')} at {frames / seconds:.1f} FPS"
            self._print(f"{item.source}: {pace}{late}{found}")
        self._show_counts()
        self._pace, self._names = Pace(), Counter()

    def failed(self, error: DarknetError) -> None:
        show_error(error)

    def _show_picture(self, finding: Finding) -> None:
        source, found = finding.item.source, finding.detections
        if finding.tracker and not found:
            self._print(f"{source}: no object has an id")
        elif self._pictures > _MOST_TABLES or not 0 < len(found) <= _MOST_ROWS:
            self._print(f"{source}: {_by_name(Counter(one.name for one in found))}")
        else:
            _show_table(above_bar(self._console), str(source), found)

    def _show_frame(self, finding: Finding, number: int, length: int | None) -> None:
        names = Counter(one.name for one in finding.detections)
        self._names += names
        state = f"{self._pace.lately:5.1f} FPS  {_by_name(names)[:40]:40}"
        if self._pace.frames == 1:
            self._bar.remove_task(self._task)  # an update cannot take the total away
            self._task = self._bar.add_task("", total=length)
        self._bar.update(self._task, description=printable(state), completed=number)
        if self._bar.disable and time.perf_counter() - self._last_line > _SECONDS_PER_LINE:
            self._last_line = time.perf_counter()
            self._bar.console.print(printable(f"Frame {number}: {state.strip()}"))

    def _show_counts(self) -> None:
        if self._tracked:
            (tracker, name), self._tracked = self._tracked, None
            counts = tracker.counts
            self._done["object"] += counts.total()
            listed = f": {_by_name(counts)}" if counts else ""
            self._print(f"{name}: {_count(counts.total(), 'distinct object')}{listed}")
            for direction, crossed in tracker.crossings.items():
                listed = f": {_by_name(crossed)}" if crossed else ""
                self._print(f"{name}: {crossed.total()} crossed the line going {direction}{listed}")

    def _print(self, text: str) -> None:
        above_bar(self._console).print(printable(text))

    def _show_summary(self) -> None:
        kinds = (
            _count(self._done[kind], kind) for kind in ("picture", "frame") if self._done[kind]
        )
        saved = f" Saved in {printable(self._out)}" if self._out else ""
        self._console.print(
            f"{_count(self._done['object'], 'object')} in {' and '.join(kinds)}, "
            f"{time.perf_counter() - self._start:.2f} s.{saved}"
        )


def _show_table(console: Console, picture: str, found: Sequence[Detection]) -> None:
    console.print(f"{printable(picture)}: {_count(len(found), 'object')}", style="bold")
    ids = [] if found[0].track_id is None else ["id"]
    table = plain_table(*ids, "name", "confidence", "left", "top", "right", "bottom")
    for detection in found:
        corners = (f"{value:z.0f}" for value in detection.xyxy)
        track = [str(detection.track_id)] if ids else []
        table.add_row(*track, printable(detection.name), f"{detection.confidence:.1%}", *corners)
    console.print(table)
    console.print()


def _by_name(counts: Counter[str]) -> str:
    listed = ", ".join(f"{name} ({count})" for name, count in counts.most_common())
    return listed or "nothing detected"


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"

"""The folder that a run writes: its lock, its checkpoints, and the care for an earlier run's."""

import filecmp
import itertools
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from numba_darknet.errors import DarknetError, Place
from numba_darknet.evaluation.report.page import ReportFiles
from numba_darknet.formats.files import atomic_write, exists, make_folder
from numba_darknet.formats.outputs import is_replaceable
from numba_darknet.formats.weights import rows_seen
from numba_darknet.training.history import Record, is_as_written, read_records
from numba_darknet.training.state_file import Recipe, read_state

LOCK = ".nd-lock"
_SECONDS_TO_DIE = 2.0  # a run that has just been killed may still hold its lock


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The system holds the lock, and lets go of it when the process ends, however it ends."""
    make_folder(folder)
    lock = FileLock(folder / LOCK, timeout=_SECONDS_TO_DIE)
    try:
        lock.acquire()
    except Timeout:
        raise Place(folder).error(
            "another run is using this folder now.",
            "Choose another folder with --out, or wait until that run has ended.",
        ) from None
    except OSError as error:
        cause = f"cannot be locked: {error.strerror or error}."
        raise Place(folder).error(cause, "Choose another folder with --out.") from None
    try:
        yield
    finally:
        lock.release()


class RunFolder:
    """What a run would replace goes to earlier-1/, earlier-2/, ... first, unless `overwrite`."""

    def __init__(self, path: Path, stem: str, overwrite: bool = False) -> None:
        self.path = path
        self.metrics = path / "metrics.csv"
        self.chart = path / "chart.png"
        self.state = path / f"{stem}_last.state"
        self.report = ReportFiles.within(path, f"{stem}_")
        self._stem, self._overwrite = stem, overwrite

    def checkpoint(self, tag: str | int) -> Path:
        return self.path / f"{self._stem}_{tag}.weights"

    def checkpoints(self) -> list[Path]:
        """Those of this cfg that exist."""
        name = re.compile(rf"{re.escape(self._stem)}_(last|final|best|ema|\d+)\.weights")
        return sorted(path for path in self.path.glob("*.weights") if name.fullmatch(path.name))

    def refuse_unrelated_run(self, weights: Path | None, recipe: Recipe) -> None:
        """A run may follow an earlier one by starting from its weights, or by repeating it."""
        earlier = self.checkpoints()
        if self._overwrite or not earlier or any(_same_bytes(weights, path) for path in earlier):
            return
        if self._has_finished(recipe):
            return
        last = self.checkpoint("last")
        way = f"give {last if last in earlier else earlier[-1]} as the weights"
        raise Place(self.path).error(
            f"an earlier run left its weights here ({earlier[-1].name}).",
            "Choose another folder with --out, or replace them with --overwrite. To go on with "
            f"that run, {'add --resume' if self.state.is_file() else way}.",
        )

    def open(self, weights: Path | None, seen: int, extras: Mapping[str, bytes]) -> list[Record]:
        """Makes room for a run from `weights`. Returns the earlier records, if it continues them.

        `extras` are further files that go with the weights.
        """
        moved, copied, records = self._differing(extras), [], []
        if seen and _same_bytes(weights, self.checkpoint("last")):
            moved += [path for path in self.checkpoints() if (rows_seen(path) or 0) > seen]
            if self._was_last_used_by_another_cfg():
                moved += [self.metrics, self.chart, self.checkpoint("best")]
            else:
                records = read_records(self.metrics)
                if self.state.is_file():
                    Place(self.state).warn("without --resume, momentum starts anew.")
            moved, copied = [*moved, self.state, *self.report], self._rewritten_by_a_run()
        else:
            moved += self._all_of_a_run()
        self._set_aside(moved, copied, spared=weights)
        self._add(extras)
        return records

    def reopen(self, has_changed: bool, extras: Mapping[str, bytes]) -> list[Record]:
        """For a run that resumes from the state. With other settings, it counts as a new run."""
        for draft in self.path.glob(".nd-*.tmp"):  # which a kill has left half written
            draft.unlink(missing_ok=True)
        moved = [*self._differing(extras), *self.report] if has_changed else []
        moved += [self.metrics, self.chart] if self._was_last_used_by_another_cfg() else []
        copied = [self.state, *self._rewritten_by_a_run()] if has_changed else []
        copied += [] if is_as_written(self.metrics) else [self.metrics]
        self._set_aside(moved, copied)
        self._add(extras)
        return read_records(self.metrics)

    def clear(self) -> None:
        """Makes room for any run."""
        self._set_aside(self._all_of_a_run())

    def make_room_for_report(self) -> None:
        """A person may have ticked off the mistakes in an earlier one."""
        self._set_aside([path for path in self.report if not is_replaceable(path)])

    def _all_of_a_run(self) -> list[Path]:
        return [self.metrics, self.chart, self.state, *self.report, *self.checkpoints()]

    def _rewritten_by_a_run(self) -> list[Path]:
        return [self.metrics, self.chart, *map(self.checkpoint, ("last", "final", "best", "ema"))]

    def _has_finished(self, recipe: Recipe) -> bool:
        with suppress(DarknetError):
            state = read_state(self.state)
            return state.recipe == recipe and state.seen == rows_seen(self.checkpoint("final"))
        return False

    def _was_last_used_by_another_cfg(self) -> bool:
        latest = [*self.path.glob("*_last.weights"), *self.path.glob("*_last.state")]
        own = self.state, self.checkpoint("last")
        return max(latest, key=lambda path: path.stat().st_mtime_ns, default=own[0]) not in own

    def _differing(self, extras: Mapping[str, bytes]) -> list[Path]:
        present = (self.path / name for name in extras if (self.path / name).is_file())
        return [path for path in present if path.read_bytes() != extras[path.name]]

    def _add(self, extras: Mapping[str, bytes]) -> None:
        for name, content in extras.items():
            if not exists(self.path / name):
                with atomic_write(self.path / name) as file:
                    file.write(content)

    def _set_aside(
        self, moved: Sequence[Path], copied: Sequence[Path] = (), spared: Path | None = None
    ) -> None:
        """Even with `overwrite`, the weights that a run starts from are not deleted."""
        earlier = [path for path in dict.fromkeys([*copied, *moved]) if path.is_file()]
        try:
            if self._overwrite:
                for path in earlier:
                    if path in moved and not (spared and spared.samefile(path)):
                        path.unlink()
            elif earlier:
                self._shelve(earlier, moved)
        except OSError as error:
            raise Place(self.path).error(
                f"an earlier run's files cannot be set aside: {error.strerror or error}.",
                "Make room on the disk, or choose another folder with --out.",
            ) from None

    def _shelve(self, earlier: list[Path], moved: Sequence[Path]) -> None:
        shelves = (self.path / f"earlier-{number}" for number in itertools.count(1))
        shelf = next(shelf for shelf in shelves if not exists(shelf))
        make_folder(shelf)
        for path in sorted(earlier, key=moved.__contains__):  # copies first, since they can fail
            (shutil.move if path in moved else shutil.copy2)(path, shelf / path.name)
        names = ", ".join(path.name for path in earlier)
        Place(self.path).warn(f"an earlier run's files are kept in {shelf}: {names}.")


def _same_bytes(weights: Path | None, checkpoint: Path) -> bool:
    if weights is None or not (weights.is_file() and checkpoint.is_file()):
        return False
    return filecmp.cmp(weights, checkpoint, shallow=False)

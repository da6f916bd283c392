"""The folder that a run writes: its checkpoints, and the care for an earlier run's."""

import filecmp
import itertools
import re
from pathlib import Path

from numba_darknet.errors import Place
from numba_darknet.formats.files import exists, make_folder
from numba_darknet.training.history import Record, read_records


class RunFolder:
    def __init__(self, path: Path, stem: str) -> None:
        self.path = path
        self.metrics = path / "metrics.csv"
        self.chart = path / "chart.png"
        self.state = path / f"{stem}_last.state"
        self._stem = stem

    def checkpoint(self, tag: str | int) -> Path:
        return self.path / f"{self._stem}_{tag}.weights"

    def checkpoints(self) -> list[Path]:
        """Those of this cfg that exist."""
        name = re.compile(rf"{re.escape(self._stem)}_(last|final|best|ema|\d+)\.weights")
        return sorted(path for path in self.path.glob("*.weights") if name.fullmatch(path.name))

    def refuse_unrelated_run(self, weights: Path | None) -> None:
        """A run may share the folder with an earlier one only by starting from its weights."""
        earlier = self.checkpoints()
        if earlier and not any(_same_bytes(weights, path) for path in earlier):
            last = self.checkpoint("last")
            way = f"give {last if last in earlier else earlier[-1]} as the weights"
            raise Place(self.path).error(
                f"an earlier run left its weights here ({earlier[-1].name}).",
                "Choose another folder with --out, or move them away. To go on with that run, "
                f"{'add --resume' if self.state.is_file() else way}.",
            )

    def open(self, weights: Path | None, iteration: int) -> list[Record]:
        """Make room for a run from `iteration` on. Returns the records that it continues."""
        make_folder(self.path)
        if iteration and _same_bytes(weights, self.checkpoint("last")):
            if not self._was_last_used_by_another_cfg():
                if self.state.is_file():
                    Place(self.state).warn("without --resume, momentum starts anew.")
                self._set_aside([self.state])
                return [row for row in read_records(self.metrics) if row.iteration <= iteration]
            self._set_aside([self.metrics, self.chart, self.state, self.checkpoint("best")])
        else:
            self._set_aside([self.metrics, self.chart, self.state, *self.checkpoints()])
        return []

    def reopen(self, iteration: int) -> list[Record]:
        """For a run that resumes from the state. Returns its records before `iteration`."""
        make_folder(self.path)
        for draft in self.path.glob(".nd-*.tmp"):  # which a kill has left half written
            draft.unlink(missing_ok=True)
        if self._was_last_used_by_another_cfg():
            self._set_aside([self.metrics, self.chart])
        return [row for row in read_records(self.metrics) if row.iteration < iteration]

    def _was_last_used_by_another_cfg(self) -> bool:
        latest = [*self.path.glob("*_last.weights"), *self.path.glob("*_last.state")]
        newest = max(latest, key=lambda path: path.stat().st_mtime_ns)
        return newest not in (self.state, self.checkpoint("last"))

    def _set_aside(self, paths: list[Path]) -> None:
        earlier = [path for path in paths if path.is_file()]
        if not earlier:
            return
        shelves = (self.path / f"earlier-{number}" for number in itertools.count(1))
        shelf = next(shelf for shelf in shelves if not exists(shelf))
        make_folder(shelf)
        for path in earlier:
            path.rename(shelf / path.name)
        names = ", ".join(path.name for path in earlier)
        Place(self.path).warn(f"an earlier run's files were moved to {shelf}: {names}.")


def _same_bytes(weights: Path | None, checkpoint: Path) -> bool:
    if weights is None or not (weights.is_file() and checkpoint.is_file()):
        return False
    return filecmp.cmp(weights, checkpoint, shallow=False)

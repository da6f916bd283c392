"""What a run tells whoever shows it."""

from dataclasses import dataclass
from pathlib import Path

from numba_darknet.training.history import Metric, Record


@dataclass(frozen=True)
class Outcome:
    """A detector's report, and the arguments with which `nd detect` runs what it describes."""

    page: Path
    cfg: Path
    weights: Path
    picture: Path
    names: Path | None
    thresh: float | None  # None if the weights find nothing
    size: tuple[int, int]
    letterbox: bool


class Observer:
    """This one shows nothing."""

    def reading(self, done: int, total: int) -> None:
        """Pictures are being checked, before the first iteration."""

    def counted(self, rows: int) -> None:
        """An epoch has that many pictures or bytes."""

    def started(self, iteration: int, last_iteration: int, batch: int, metric: Metric) -> None:
        """Training goes on from `iteration`, which is done, with `batch` rows in each."""

    def stepped(self, record: Record) -> None:
        """An iteration has ended, and its validation if it had one."""

    def charted(self, chart: Path) -> None:
        """The chart has been drawn anew."""

    def stopped_early(self, iteration: int, validations: int) -> None:
        """The score has not improved in that many validations."""

    def reported(self, outcome: Outcome) -> None:
        """The run has ended, and written the report on its best weights."""

    def interrupted(self, saved: Path) -> None:
        """A signal has ended the run, which can go on from `saved`."""

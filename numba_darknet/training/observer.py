"""What a run tells whoever shows it."""

from pathlib import Path

from numba_darknet.training.history import Metric, Record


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

    def interrupted(self, saved: Path) -> None:
        """A signal has ended the run, which can go on from `saved`."""

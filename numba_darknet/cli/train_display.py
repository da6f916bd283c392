"""How a run looks: a progress bar on a terminal, Darknet's log lines anywhere else."""

import math
from collections import deque
from datetime import timedelta
from pathlib import Path
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskID, TextColumn
from rich.table import Column

from numba_darknet.cli.output import above_bar, printable, progress_bar, stderr
from numba_darknet.training.history import MAP, Metric, Record
from numba_darknet.training.observer import Observer, Outcome

_TIMED_ITERATIONS = 50


def rate_text(rate: float) -> str:
    """Darknet's six decimals, or as many as three digits need: log readers expect no exponent."""
    decimals = 2 - math.floor(math.log10(rate)) if 0 < rate < math.inf else 0
    return f"{rate:.{max(decimals, 6)}f}"


class TrainingDisplay(Observer):
    def __init__(self, log: Console, log_every: int = 1, unit: str = "pictures") -> None:
        self._log = above_bar(log)
        self._log_every, self._unit, self._metric = log_every, unit, MAP
        self._seconds: deque[float] = deque(maxlen=_TIMED_ITERATIONS)
        self._last_iteration = self._batch = 0
        self.outcome: Outcome | None = None
        self._reading = progress_bar()
        self._reading.add_task("Checking pictures")
        self._bar = Progress(
            TextColumn("{task.completed}/{task.total}"),
            BarColumn(bar_width=None),
            TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True)),
            console=stderr,
            expand=True,
            refresh_per_second=4,
            redirect_stdout=False,
            disable=not stderr.is_terminal,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._reading.live.stop()
        self._bar.live.stop()

    def reading(self, done: int, total: int) -> None:
        self._reading.update(TaskID(0), completed=done, total=total)
        if done < total:
            self._reading.start()
        else:
            self._reading.live.stop()

    def started(self, iteration: int, last_iteration: int, batch: int, metric: Metric) -> None:
        self._last_iteration, self._batch, self._metric = last_iteration, batch, metric
        self._bar.add_task("", completed=iteration, total=last_iteration)

    def stepped(self, record: Record) -> None:
        self._seconds.append(record.seconds)
        pace = sum(self._seconds) / len(self._seconds)
        left = pace * (self._last_iteration - record.iteration)
        figures = (
            f"loss {record.average_loss:.4f}  rate {record.learning_rate:.2e}  "
            f"{self._batch / pace:,.1f} {self._unit}/s  {timedelta(seconds=round(left))} left"
        )
        self._bar.update(TaskID(0), completed=record.iteration, description=figures)
        self._bar.start()  # only now, as compiling has a progress line of its own

        logged = self._bar.disable or not self._log.is_terminal
        if logged and record.iteration % self._log_every == 0:
            self._log.print(self._step_line(record, left / 3600))
        if record.score is not None:
            self._log.print(self._score_line(record.iteration, record.score))

    def stopped_early(self, iteration: int, validations: int) -> None:
        self._bar.live.stop()
        stderr.print(
            f"Stopped early at iteration {iteration}: the {self._metric.title} has not improved "
            f"in {validations} validations."
        )

    def reported(self, outcome: Outcome) -> None:
        self.outcome = outcome

    def interrupted(self, saved: Path) -> None:
        self._bar.live.stop()
        stderr.print(printable(f"Interrupted. The weights are in {saved}. To go on, add --resume."))

    def _step_line(self, record: Record, hours_left: float) -> str:
        counted = "images" if self._unit == "pictures" else self._unit  # Darknet's word
        return (
            f" {record.iteration}: {record.loss:f}, {record.average_loss:f} avg loss, "
            f"{rate_text(record.learning_rate)} rate, {record.seconds:f} seconds, "
            f"{record.iteration * self._batch} {counted}, {hours_left:f} hours left"
        )

    def _score_line(self, iteration: int, score: float) -> str:
        title = "mean average precision (mAP@0.50)" if self._metric == MAP else self._metric.title
        share = f", or {100 * score:.2f} %" if self._metric.is_share else ""
        return f" {title} = {score:f}{share} at iteration {iteration}"

"""The iterations of a run, with the validation, checkpoints and records between them."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from numba_darknet.errors import DarknetError, warn
from numba_darknet.model.model import Model
from numba_darknet.system.interrupts import deferred_interrupts
from numba_darknet.training.chart import save_chart
from numba_darknet.training.checkpoints import Checkpoints, Tag
from numba_darknet.training.divergence import Diverged
from numba_darknet.training.engine import Engine
from numba_darknet.training.history import History, Metric, Record
from numba_darknet.training.intervals import Calendar
from numba_darknet.training.observer import Observer
from numba_darknet.training.progress import Progress
from numba_darknet.training.tasks.task import Batches

_SECONDS_PER_CHART = 30


@dataclass
class Loop:
    """Every rank runs it. Only the leader has a `history`, and writes."""

    engine: Engine
    batches: Batches
    score: Callable[[Model], float]
    metric: Metric
    calendar: Calendar
    progress: Progress
    checkpoints: Checkpoints
    history: History | None
    observer: Observer
    _charted_at: float = field(default_factory=time.monotonic, init=False)
    _in_work: int = field(default=0, init=False)  # the iteration

    def run(self) -> None:
        with deferred_interrupts() as signalled:
            try:
                self._go_on(signalled)
            except BaseException as error:
                with suppress(DarknetError):  # the first error is the one to tell
                    self._rescue(error)
                    self._draw_chart()
                raise
            self._update_chart()
        if self.engine.iteration < self.calendar.end:
            self.observer.stopped_early(self.engine.iteration, self.progress.stale_validations)

    def _go_on(self, signalled: Callable[[], bool]) -> None:
        self._in_work = self.engine.iteration
        # A kill may have come between a state and the weights files that follow it.
        self._save(weights=self.engine.iteration > self.progress.first_iteration)
        while not self._is_over():
            if any(self.engine.ranks.gather(signalled())):
                self._stop()
            if self.progress.owes_validation:
                self._validate()
            else:
                self._step()

    def _is_over(self) -> bool:
        progress = self.progress
        over = self.calendar.ends(self.engine.iteration, progress.stale_validations)
        return over and not progress.owes_validation

    def _step(self) -> None:
        start, progress = time.perf_counter(), self.progress
        self._in_work = iteration = self.engine.iteration + 1
        batch = self.batches(iteration)
        loss = self.engine.step(batch.x, batch.truth, batch.next_x)
        rate, average = self.engine.learning_rate(iteration), progress.average_with(loss)
        progress.record = Record(iteration, loss, rate, average, time.perf_counter() - start)
        progress.owes_validation = self.calendar.validates(iteration)
        if progress.owes_validation or self.calendar.saves(iteration):
            self._save()
        if not progress.owes_validation:
            self._report()

    def _validate(self) -> None:
        self.progress.note_score(self.score(self.checkpoints.model()), self.metric)
        self._save()
        self._report()

    def _stop(self) -> None:
        self._save(weights=False)  # measuring for the weights takes a while, and a kill may follow
        if self.progress.owes_validation:  # which is made up for when the run goes on
            self._report()
        self._save()
        self.observer.interrupted(self.checkpoints.folder.checkpoint("last"))
        raise self.engine.ranks.unanimous(KeyboardInterrupt())

    def _rescue(self, error: BaseException) -> None:
        """Saves the iterations that another fault would cost, and tells how to go on."""
        if isinstance(error, Diverged):
            last = self.checkpoints.folder.checkpoint("last")
            kept = (
                f"The last good weights are {last}." if last.exists() else "No weights are saved."
            )
            error.args = (
                f"Training stopped at iteration {self._in_work}: {error.args[0]} {kept}",
                "Add --resume with a lower --learning-rate or a longer --burn-in.",
            )
        elif isinstance(error, Exception) and self.history:
            self.checkpoints.save_state(self.progress)
            if isinstance(error, DarknetError):
                saved = f"The run is saved at iteration {self.engine.iteration}"
                error.args = (f"{error}\n{saved}. To go on, add --resume.",)

    def _report(self) -> None:
        if self.history and (record := self.progress.record):
            self.history.add(record)
            self.observer.stepped(record)
            if time.monotonic() - self._charted_at > _SECONDS_PER_CHART:
                self._update_chart()

    def _save(self, weights: bool = True) -> None:
        iteration = self.engine.iteration
        due: dict[Tag, bool] = {
            iteration: iteration > self.progress.first_iteration
            and self.calendar.numbers(iteration),
            "best": iteration == self.progress.best_iteration,
            "last": True,
            "final": self._is_over(),
        }
        self.checkpoints.save(self.progress, [tag for tag in due if due[tag] and weights])

    def _update_chart(self) -> None:
        try:
            self._draw_chart()
        except DarknetError as error:  # no reason to end a training
            warn(str(error))

    def _draw_chart(self) -> None:
        self._charted_at = time.monotonic()
        if self.history and self.history.records:
            save_chart(self.checkpoints.folder.chart, self.history, self.calendar.end)
            self.observer.charted(self.checkpoints.folder.chart)

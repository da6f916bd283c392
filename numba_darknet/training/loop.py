"""The iterations of a run, with the validation, checkpoints and records between them."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from numba_darknet.training.calendar import Calendar
from numba_darknet.training.chart import save_chart
from numba_darknet.training.checkpoints import Checkpoints
from numba_darknet.training.divergence import Diverged, first_bad_weights
from numba_darknet.training.history import History, Metric, Record
from numba_darknet.training.interrupts import deferred_interrupts
from numba_darknet.training.observer import Observer
from numba_darknet.training.progress import Progress
from numba_darknet.training.stepper import Stepper
from numba_darknet.training.task import Batches

_SECONDS_PER_CHART = 30


@dataclass
class Loop:
    """Every rank runs it. Only the leader has a `history`, and writes."""

    stepper: Stepper
    batches: Batches
    validate: Callable[[], float] | None
    metric: Metric
    calendar: Calendar
    progress: Progress
    checkpoints: Checkpoints
    history: History | None
    observer: Observer
    _charted_at: float = field(default_factory=time.monotonic, init=False)

    def run(self) -> None:
        ranks = self.stepper.ranks
        try:
            with deferred_interrupts() as signalled:
                # A kill may have come between a state and the weights files that follow it.
                self._save(weights=self._iteration > self.progress.first_iteration)
                while not self._is_over():
                    if any(ranks.gather(signalled())):
                        self._stop()
                    if self.progress.owes_validation:
                        self._validate()
                    else:
                        self._step()
        finally:
            self._draw_chart()
        if self._iteration < self.calendar.end:
            self.observer.stopped_early(self._iteration, self.progress.stale_validations)

    @property
    def _iteration(self) -> int:
        return self.stepper.trainer.iteration

    def _is_over(self) -> bool:
        progress = self.progress
        over = self.calendar.ends(self._iteration, progress.stale_validations)
        return over and not progress.owes_validation

    def _step(self) -> None:
        start, iteration, progress = time.perf_counter(), self._iteration + 1, self.progress
        batch = self.batches(iteration)
        loss = self.stepper.step(batch)
        if not math.isfinite(loss):
            symptom = f"the loss is {loss}. {self.stepper.find_fault(batch)}"
            raise self.stepper.ranks.unanimous(self._diverged(iteration, symptom))
        rate, average = self.stepper.trainer.learning_rate(iteration), progress.average_with(loss)
        progress.record = Record(iteration, loss, rate, average, time.perf_counter() - start)
        progress.owes_validation = bool(self.validate) and self.calendar.validates(iteration)
        if progress.owes_validation or self.calendar.saves(iteration):
            self._save()
        if not progress.owes_validation:
            self._report()

    def _validate(self) -> None:
        assert self.validate is not None
        self.progress.note_score(self.validate(), self.metric)
        self._save()
        self._report()

    def _stop(self) -> None:
        if self.progress.owes_validation:  # which is made up for when the run goes on
            self._report()
        self._save()
        self.observer.interrupted(self.checkpoints.folder.checkpoint("last"))
        raise self.stepper.ranks.unanimous(KeyboardInterrupt())

    def _report(self) -> None:
        if self.history and (record := self.progress.record):
            self.history.add(record)
            self.observer.stepped(record)
            if time.monotonic() - self._charted_at > _SECONDS_PER_CHART:
                self._draw_chart()

    def _save(self, weights: bool = True) -> None:
        iteration, trainer = self._iteration, self.stepper.trainer
        due: dict[str | int, bool] = {
            iteration: iteration > 0 and self.calendar.numbers(iteration),
            "best": iteration == self.progress.best_iteration,
            "last": True,
            "final": self._is_over(),
        }
        with self.stepper.ranks.together():
            if self.history:
                # The loss of a step does not show whether that step's own update overflowed.
                if symptom := first_bad_weights(trainer._current_model()):
                    raise self._diverged(iteration, f"the weights overflowed. {symptom}")
                self.history.sync()
                tags = [tag for tag, is_due in due.items() if is_due and weights]
                self.checkpoints.save(trainer, self.progress, tags)

    def _diverged(self, iteration: int, symptom: str) -> Diverged:
        last = self.checkpoints.folder.checkpoint("last")
        kept = f"The last good weights are {last}." if last.exists() else "No weights were saved."
        return Diverged(
            f"Training stopped at iteration {iteration}: {symptom} {kept}\n"
            "Add --resume with a lower --learning-rate or a longer --burn-in."
        )

    def _draw_chart(self) -> None:
        if self.history and self.history.records:
            save_chart(self.checkpoints.folder.chart, self.history, self.calendar.end)
            self.observer.charted(self.checkpoints.folder.chart)
        self._charted_at = time.monotonic()

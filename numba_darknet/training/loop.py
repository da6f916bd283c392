"""The iterations of a run, with the validation, checkpoints and records between them."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from numba_darknet.errors import DarknetError
from numba_darknet.training.calendar import Calendar
from numba_darknet.training.chart import save_chart
from numba_darknet.training.folder import RunFolder
from numba_darknet.training.history import History, Record
from numba_darknet.training.interrupts import deferred_interrupts
from numba_darknet.training.observer import Observer
from numba_darknet.training.task import Batches
from numba_darknet.training.trainer import Trainer

_SECONDS_PER_CHART = 30


class Diverged(DarknetError):
    """The loss or a weight is no longer a finite number."""


@dataclass
class Loop:
    trainer: Trainer
    batches: Batches
    calendar: Calendar
    folder: RunFolder
    history: History
    observer: Observer
    validate: Callable[[], float] | None  # the score of the `_last` checkpoint
    _charted_at: float = field(default_factory=time.monotonic, init=False)

    def run(self) -> None:
        try:
            with deferred_interrupts() as stop_asked:
                while self.trainer.iteration < self.calendar.end:
                    self._iterate(stop_asked)
                    if stop_asked():
                        self._save()
                        self.observer.interrupted(self.folder.checkpoint("last"))
                        raise KeyboardInterrupt
        finally:
            self._draw_chart()

    def _iterate(self, stop_asked: Callable[[], bool]) -> None:
        record = self._step()
        iteration, calendar = record.iteration, self.calendar
        validate = self.validate if calendar.validates(iteration) and not stop_asked() else None
        tags = calendar.checkpoints(iteration)
        if tags or validate or iteration % calendar.last_every == 0:
            self._save(*tags)
        if validate:
            score = validate()
            if self.history.is_best(score):
                self._save("best")
            record = record._replace(score=score)
        self.history.add(record)
        self.observer.stepped(record)
        if time.monotonic() - self._charted_at > _SECONDS_PER_CHART:
            self._draw_chart()

    def _step(self) -> Record:
        start = time.perf_counter()
        iteration = self.trainer.iteration + 1
        batch = self.batches(iteration)
        loss = self.trainer.step(batch.x, batch.truth)
        if not math.isfinite(loss):
            raise self._diverged(f"the loss is {loss}, not a finite number")
        rate, average = self.trainer.learning_rate(iteration), self.history.average_with(loss)
        return Record(iteration, loss, rate, average, time.perf_counter() - start)

    def _save(self, *tags: str | int) -> None:
        if not self.folder.save(self.trainer.save, *tags):
            raise self._diverged("some weights are NaN or infinite")

    def _diverged(self, symptom: str) -> Diverged:
        last = self.folder.checkpoint("last")
        kept = f"The last good weights are {last}." if last.exists() else "No weights were saved."
        return Diverged(
            f"Training stopped at iteration {self.trainer.iteration}: {symptom}. {kept}\n"
            "Try a lower --learning-rate or a longer --burn-in."
        )

    def _draw_chart(self) -> None:
        if self.history.records:
            save_chart(self.folder.chart, self.history, self.calendar.end)
        self._charted_at = time.monotonic()

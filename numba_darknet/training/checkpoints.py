"""Saving a run: first its state, and then the weights files, which a state can make again.

Batch norm's rolling statistics lag some hundred mini-batches behind the weights. So each weights
file gets statistics that are measured for it, while the state keeps the rolling ones.
"""

from collections.abc import Iterable

from numba_darknet.formats.weights import rows_seen
from numba_darknet.model.model import Model
from numba_darknet.plan.optimiser import averages_from
from numba_darknet.training.divergence import Diverged, first_bad_weights
from numba_darknet.training.engine import Engine
from numba_darknet.training.folder import RunFolder
from numba_darknet.training.history import History
from numba_darknet.training.intervals import Calendar
from numba_darknet.training.progress import Progress
from numba_darknet.training.snapshot import take_snapshot
from numba_darknet.training.state_file import Recipe, State, write_state
from numba_darknet.training.tasks.task import Batches

Tag = str | int


class Checkpoints:
    """All ranks measure the statistics together. Only the leader has a `history`, and writes."""

    def __init__(
        self,
        folder: RunFolder,
        recipe: Recipe,
        engine: Engine,
        batches: Batches,
        calendar: Calendar,
        history: History | None,
    ) -> None:
        self.folder, self._recipe, self._engine = folder, recipe, engine
        self._batches, self._calendar, self._history = batches, calendar, history
        self._iteration = engine.iteration  # that of the next two
        self._model: Model | None = None
        self._written = engine.ranks.by_leader(self._up_to_date)

    def model(self) -> Model:
        """The weights as they are validated and delivered."""
        self._catch_up()
        self._model = self._model or self._measured("values")
        return self._model

    def save(self, progress: Progress, tags: Iterable[Tag]) -> None:
        """The state, and those of these weights files that are behind it."""
        self._catch_up()
        engine, tags = self._engine, list(tags)
        if tags and engine.net.ema_alpha and engine.iteration >= averages_from(engine.net):
            tags.insert(0, "ema")
        models = {
            tag: self._measured("averages") if tag == "ema" else self.model()
            for tag in tags
            if tag not in self._written
        }
        with engine.ranks.together():
            self.save_state(progress)
            for tag, model in models.items() if self._history else ():
                model.save(self.folder.checkpoint(tag))
        self._written.update(models)

    def save_state(self, progress: Progress) -> None:
        """Needs no other rank."""
        if self._history:
            engine = self._engine
            _refuse_overflow(model := engine.current_model())
            self._history.sync()
            rows = engine.net.rows_per_update
            state = State(model.seen, rows, self._recipe, progress, take_snapshot(engine))
            write_state(self.folder.state, state)

    def _catch_up(self) -> None:
        if self._iteration != self._engine.iteration:
            self._iteration, self._model, self._written = self._engine.iteration, None, set()

    def _up_to_date(self) -> set[Tag]:
        tags: tuple[Tag, ...] = self._iteration, "best", "last", "final", "ema"
        seen = self._engine.model.seen
        return {tag for tag in tags if rows_seen(self.folder.checkpoint(tag)) == seen}

    def _measured(self, block: str) -> Model:
        engine = self._engine
        samples = self._calendar.samples(engine.iteration, engine.net.batch)
        model = engine.with_fresh_statistics(map(self._batches, samples), block)
        with engine.ranks.together():
            _refuse_overflow(engine.current_model())
            _refuse_overflow(model)
        return model


def _refuse_overflow(model: Model) -> None:
    """The loss of a step does not show whether that step's own update overflowed."""
    if symptom := first_bad_weights(model):
        raise Diverged(f"the weights overflowed. {symptom}")

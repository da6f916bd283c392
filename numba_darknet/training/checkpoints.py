"""Saving a run: first its state, and then the weights files, which a state can make again."""

from collections.abc import Sequence
from dataclasses import dataclass

from numba_darknet.formats.weights import write_weights
from numba_darknet.plan.optimiser import averages_from
from numba_darknet.training.folder import RunFolder
from numba_darknet.training.progress import Progress
from numba_darknet.training.snapshot import take_snapshot
from numba_darknet.training.state_file import Recipe, State, write_state
from numba_darknet.training.trainer import Trainer


@dataclass(frozen=True)
class Checkpoints:
    folder: RunFolder
    recipe: Recipe

    def save(self, trainer: Trainer, progress: Progress, tags: Sequence[str | int]) -> None:
        model, net, arrays = trainer._model, trainer._net, take_snapshot(trainer)
        state = State(model.seen, net.rows_per_update, self.recipe, progress, arrays)
        write_state(self.folder.state, state)
        if tags and net.ema_alpha and trainer.iteration >= averages_from(net):
            averages = (arrays[f"averages/{index}/{name}"] for index, name in model.arrays)
            write_weights(self.folder.checkpoint("ema"), model.seen, averages)
        for tag in tags:
            model.save(self.folder.checkpoint(tag))

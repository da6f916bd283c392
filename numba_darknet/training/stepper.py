"""This rank's part in one iteration of a run."""

import math
from dataclasses import dataclass

from numba_darknet.data.loader import Batch
from numba_darknet.training.divergence import first_bad_layer
from numba_darknet.training.exchange import Exchange
from numba_darknet.training.ranks import Ranks
from numba_darknet.training.trainer import Trainer


@dataclass
class Stepper:
    trainer: Trainer
    ranks: Ranks
    exchange: Exchange | None

    def step(self, batch: Batch) -> float:
        """The loss of the whole batch. If it is not finite, no update is made."""
        trainer = self.trainer
        trainer._fit_input(batch.x)
        if self.exchange:
            self.exchange.begin()
        trainer._learn_from(batch.x, batch.truth, self._subdivisions)
        if batch.next_x and trainer._target.asynchronous:
            trainer._send_ahead(batch.next_x())
        loss = sum(self.ranks.gather(trainer._cost())) / trainer._net.rows_per_update
        if math.isfinite(loss):
            if self.exchange:
                self.exchange.combine()
            trainer._make_update()
        return loss

    def find_fault(self, batch: Batch) -> str:
        """After a step whose loss was not finite."""
        found = self.ranks.gather(first_bad_layer(self.trainer, batch, self._subdivisions))
        return next(filter(None, found), "No layer's output is at fault.")

    @property
    def _subdivisions(self) -> range:
        return self.ranks.share(self.trainer._net.subdivisions)

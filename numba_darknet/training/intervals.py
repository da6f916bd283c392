"""When a run saves, validates and ends."""

import math
from dataclasses import dataclass

from numba_darknet.formats.datafile import DataFile
from numba_darknet.graph.net import NetOptions

# The batches of iterations from this one on, which no run reaches, serve to measure batch norm's
# statistics. They have the cfg's own size, at which the weights will be used.
FIRST_SAMPLE = 2**31
_FEWEST_SAMPLED, _MOST_SAMPLED = 64, 512  # pictures, or streams of a text
_STEPS_PER_ROUTINE_SAMPLE = 10


@dataclass(frozen=True)
class Calendar:
    """At which iterations a run saves, validates and ends."""

    end: int
    numbered_every: int
    last_every: int
    validate_every: int
    validate_from: int
    epoch_rows: int = 0
    validating: bool = False
    patience: int | None = None  # validations without improvement, after which the run ends

    @staticmethod
    def as_in_darknet(net: NetOptions, data: DataFile, pictures: int) -> "Calendar":
        return Calendar(
            end=net.max_batches,
            numbered_every=data.saveweights or (1000 if net.max_batches < 10_000 else 10_000),
            last_every=data.savelast or 100,
            validate_every=max(100, 4 * pictures // net.rows_per_update),
            validate_from=net.burn_in,
            epoch_rows=pictures,
        )

    def validates(self, iteration: int) -> bool:
        due = iteration % self.validate_every == 0 and iteration >= self.validate_from
        return self.validating and (due or iteration == self.end)

    def numbers(self, iteration: int) -> bool:
        """Whether its weights get a file of their own."""
        return iteration % self.numbered_every == 0

    def saves(self, iteration: int) -> bool:
        return self.numbers(iteration) or iteration % self.last_every == 0 or iteration == self.end

    def samples(self, iteration: int, batch: int) -> range:
        """The batches that give that iteration's weights their statistics.

        Weights that are only saved as `_last` get few, so that saving often costs little.
        """
        if self.validates(iteration) or self.numbers(iteration) or iteration == self.end:
            count = math.ceil(min(max(self.epoch_rows, _FEWEST_SAMPLED), _MOST_SAMPLED) / batch)
        else:
            affordable = math.ceil(self.last_every / _STEPS_PER_ROUTINE_SAMPLE)
            count = min(math.ceil(_FEWEST_SAMPLED / batch), affordable)
        return range(FIRST_SAMPLE, FIRST_SAMPLE + count)

    def ends(self, iteration: int, stale_validations: int) -> bool:
        out_of_patience = self.patience is not None and stale_validations >= self.patience
        return iteration >= self.end or out_of_patience

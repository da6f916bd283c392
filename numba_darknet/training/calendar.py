"""When a run saves, validates and ends."""

from dataclasses import dataclass

from numba_darknet.formats.datafile import DataFile
from numba_darknet.graph.net import NetOptions


@dataclass(frozen=True)
class Calendar:
    """At which iterations a run saves, validates and ends."""

    end: int
    numbered_every: int
    last_every: int
    validate_every: int
    validate_from: int

    @staticmethod
    def as_in_darknet(net: NetOptions, data: DataFile, pictures: int) -> "Calendar":
        return Calendar(
            end=net.max_batches,
            numbered_every=data.saveweights or (1000 if net.max_batches < 10_000 else 10_000),
            last_every=data.savelast or 100,
            validate_every=max(100, 4 * pictures // net.rows_per_update),
            validate_from=net.burn_in,
        )

    def validates(self, iteration: int) -> bool:
        due = iteration % self.validate_every == 0 and iteration >= self.validate_from
        return due or iteration == self.end

    def checkpoints(self, iteration: int) -> list[str | int]:
        tags: list[str | int] = [iteration] if iteration % self.numbered_every == 0 else []
        return [*tags, "final"] if iteration == self.end else tags

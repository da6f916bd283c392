"""Choosing the layers that may run in int8, and keeping the sensitive ones in more bits."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from numba_darknet.calibration.change import Reals, yardstick
from numba_darknet.calibration.ranges import Statistics, ranges_from
from numba_darknet.inference.engine import Array, InferenceEngine
from numba_darknet.model.model import Model
from numba_darknet.targets.cpu.always_int8 import AlwaysInt8
from numba_darknet.video.sources import evenly

OnStep = Callable[[str, int, int], None]  # what is being done, how much of it, and of how much

# A trial takes fewer pictures where the network is large: as many as that many FLOPs allow.
RANKING_PICTURES, RANKING_FLOPS = (2, 8), 100e9
VERDICT_PICTURES, VERDICT_FLOPS = (4, 16), 250e9
MOST_RANKING_TRIALS = 48  # past this many layers, neighbours are tried together


class Selection(NamedTuple):
    """The layers that may run in int8, and the mean change in confidence when they all do."""

    layers: list[int]
    change: float


class Trials:
    """Runs some layers in int8, each picture with ranges from the half that it is not part of."""

    def __init__(
        self, exact: InferenceEngine, x: Array, statistics: Statistics, threads: int | None
    ) -> None:
        self.model: Model = exact.model
        self._x, self._threads = x, threads
        self._ranges = [
            {index: ranges_from(seen[1 - half :: 2]) for index, seen in statistics.items()}
            for half in (0, 1)
        ]
        self._yardstick = cache(lambda row: yardstick(exact.graph, exact.run_alone(x[row])))

    def rows(self, limits: tuple[int, int], flops: float, one_half: bool = False) -> list[int]:
        """Pictures from all over. With `one_half`, of one half if it has enough, to plan once."""
        each = sum(node.flops for node in self.model.graph.nodes)
        count, rows = int(np.clip(flops / each, *limits)), range(len(self._x))
        if one_half and len(rows) >= 2 * count:
            rows = rows[::2]
        return [rows[index] for index in evenly(len(rows), count)]

    def change(self, layers: Sequence[int], bits: int, rows: Sequence[int]) -> float:
        """The mean change in confidence, with weights of that many bits."""
        changes: list[Reals] = [np.empty(0)]
        for half, ranges in enumerate(self._ranges):
            if layers and (own := [row for row in rows if row % 2 == half]):
                target, outputs = AlwaysInt8(self._threads, bits), self.model.graph.default_outputs
                chosen = {index: ranges[index] for index in layers}
                engine = InferenceEngine(self.model, target, 1, outputs, chosen)
                changes += [self._yardstick(i).changes(engine.run_alone(self._x[i])) for i in own]
        together = np.nan_to_num(np.concatenate(changes), nan=1)
        return float(together.mean()) if len(together) else 0.0


def select(
    trials: Trials, layers: Sequence[int], tolerance: float, on_step: OnStep
) -> dict[int, Selection]:
    """For weights of 8 bits and of 7, the most layers that keep within `tolerance`.

    Those for 7 bits are among those for 8.
    """
    rows = trials.rows(VERDICT_PICTURES, VERDICT_FLOPS)
    ranked = cache(partial(_least_sensitive_first, trials, layers, on_step))

    @cache
    def with_first(count: int, bits: int) -> Selection:
        chosen = sorted(layers if count == len(layers) else ranked()[:count])
        on_step(f"Choosing layers for {bits}-bit weights", count, len(layers))
        return Selection(chosen, trials.change(chosen, bits, rows))

    def is_too_many(count: int, bits: int) -> bool:
        return with_first(count, bits).change > tolerance

    selections, count = {}, len(layers)
    for bits in 8, 7:
        if is_too_many(count, bits):
            count = bisect_left(range(count), True, 1, key=partial(is_too_many, bits=bits)) - 1
        selections[bits] = with_first(count, bits)
    return selections


def _least_sensitive_first(trials: Trials, layers: Sequence[int], on_step: OnStep) -> list[int]:
    """By the square of the change that each causes alone, as errors add so, for each FLOP."""
    rows = trials.rows(RANKING_PICTURES, RANKING_FLOPS, one_half=True)
    groups = np.array_split(np.array(layers), min(len(layers), MOST_RANKING_TRIALS))
    costs: dict[int, float] = {}
    for done, group in enumerate(group.tolist() for group in groups):
        on_step("Trying each layer in int8", done, len(groups))
        flops = sum(trials.model.graph.nodes[index].flops for index in group)
        costs |= dict.fromkeys(group, trials.change(group, 7, rows) ** 2 / flops)
    return sorted(layers, key=costs.__getitem__)

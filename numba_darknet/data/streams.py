"""Batches for a char-RNN: streams that read on through a text, and now and then jump."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from numba_darknet.data.loader import Batch

_JUMP_CHANCE = 0.1


def one_hot(codes: NDArray[np.uint8], symbols: int) -> NDArray[np.float32]:
    rows = np.zeros((codes.size, symbols), np.float32)
    rows[np.arange(codes.size), codes.ravel()] = 1
    return rows


@dataclass(frozen=True)
class Streams:
    """A batch depends on the seed and its iteration alone. The text's end wraps round."""

    text: NDArray[np.uint8]
    symbols: int
    count: int
    steps: int  # the bytes that each stream reads in an iteration
    seed: int

    def jumped(self, iteration: int) -> list[int]:
        """The streams that start this iteration at a new place, and so without a past."""
        return [int(stream) for stream in np.flatnonzero(self._jumps(iteration) >= 0)]

    def batch(self, iteration: int) -> Batch:
        """Row `t * count + s` is stream s at step t, and its truth is the next byte."""
        offsets = self._starts(iteration) + np.arange(self.steps + 1)[:, None]
        rows = one_hot(self.text[offsets % len(self.text)], self.symbols)
        return Batch(rows[: -self.count], rows[self.count :])

    def _starts(self, iteration: int) -> NDArray[np.int64]:
        starts = np.full(self.count, -1)
        for earlier in range(iteration, 0, -1):
            jumps = self._jumps(earlier)
            latest = (starts < 0) & (jumps >= 0)
            starts[latest] = jumps[latest] + (iteration - earlier) * self.steps
            if starts.min() >= 0:
                break
        return starts

    def _jumps(self, iteration: int) -> NDArray[np.int64]:
        """Where each stream jumps to before the iteration, or -1."""
        rng = np.random.default_rng([self.seed, iteration])
        targets = rng.integers(len(self.text), size=self.count)
        return np.where((rng.random(self.count) < _JUMP_CHANCE) | (iteration == 1), targets, -1)

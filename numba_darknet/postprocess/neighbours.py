"""Finding the boxes that touch each other, without trying every pair."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from numba_darknet.postprocess.overlap import Floats

Indices = NDArray[np.intp]

_MOST_PAIRS = 1 << 16  # that are tried at once


def touching_pairs(a: Floats, b: Floats) -> tuple[Indices, Indices]:
    """The columns of two sets of finite `edges` that share some area, sorted by `a` and by `b`."""
    if a.shape[1] * b.shape[1] <= _MOST_PAIRS:
        return np.divmod(np.flatnonzero(_touch(a, b)), max(b.shape[1], 1))
    parts = _pairs_by_halving(a, b, np.arange(a.shape[1]), np.arange(b.shape[1]))
    return np.divmod(np.unique(np.concatenate(list(parts))), b.shape[1])


def _touch(a: Floats, b: Floats) -> NDArray[np.bool_]:
    a = a[:, :, None]
    touch: NDArray[np.bool_] = (a[0] < b[2]) & (b[0] < a[2]) & (a[1] < b[3]) & (b[1] < a[3])
    return touch


def _pairs_by_halving(a: Floats, b: Floats, rows: Indices, columns: Indices) -> Iterator[Indices]:
    """Each pair as one number. A box on the dividing line goes into both halves."""
    some_a, some_b, pairs = a[:, rows], b[:, columns], len(rows) * len(columns)
    if pairs > _MOST_PAIRS:
        splits = []
        for axis in 0, 1:
            middle = np.median(some_a[axis] + some_a[axis + 2]) / 2
            before = rows[some_a[axis] <= middle], columns[some_b[axis] <= middle]
            after = rows[some_a[axis + 2] > middle], columns[some_b[axis + 2] > middle]
            splits.append((sum(len(i) * len(j) for i, j in (before, after)), (before, after)))
        pairs_left, halves = min(splits, key=lambda split: split[0])
        if pairs_left < 0.9 * pairs:
            for half in halves:
                yield from _pairs_by_halving(a, b, *half)
            return
    step = max(1, _MOST_PAIRS // max(len(columns), 1))
    for start in range(0, max(len(rows), 1), step):
        i, j = np.nonzero(_touch(some_a[:, start : start + step], some_b))
        yield rows[start + i] * b.shape[1] + columns[j]

"""The matching of the greatest total weight, among a few allowed pairs.

This is the Hungarian method with shortest augmenting paths. Most rows simply get their best
column, and only the contested ones start a search, so the time grows with the pairs.
"""

from heapq import heappop, heappush

import numpy as np

from numba_darknet.postprocess.neighbours import Indices
from numba_darknet.postprocess.overlap import Floats

_START = 1 << 62  # in place of the column before a path's first


def best_matching(rows: Indices, columns: Indices, weights: Floats) -> tuple[Indices, Indices]:
    """The matched rows and their columns. `rows` are sorted, and `weights` are positive."""
    if len(set(rows.tolist())) == len(rows) == len(set(columns.tolist())):
        return rows, columns
    starts = np.concatenate(([True], rows[1:] != rows[:-1])).nonzero()[0]
    best = np.lexsort((-weights, rows))[starts]
    wishes = columns[best].tolist()
    if len(set(wishes)) == len(wishes):
        return rows[best], columns[best]
    matching = _Matching([*starts.tolist(), len(rows)], columns.tolist(), weights.tolist())
    losers = []
    for row, (column, weight) in enumerate(zip(wishes, weights[best].tolist(), strict=True)):
        matching.profits.append(weight)
        if matching.owners.setdefault(column, row) != row:
            losers.append(row)
    for row in losers:
        matching.add(row)
    matched, owners = np.array([list(matching.owners), list(matching.owners.values())], np.intp)
    return rows[starts[owners[matched >= 0]]], matched[matched >= 0]


class _Matching:
    """Rows are numbered from 0 here. Row r stays unmatched by taking the column -1 - r.

    A row's profit plus a column's price is never below their weight, and equals it in a match.
    """

    def __init__(self, starts: list[int], columns: list[int], weights: list[float]) -> None:
        self.owners: dict[int, int] = {}
        self.profits: list[float] = []
        self._prices: dict[int, float] = {}
        self._starts, self._columns, self._weights = starts, columns, weights

    def add(self, first: int) -> None:
        """Matches one more row, along the path of changes that loses the least weight."""
        owners, profits, prices = self.owners, self.profits, self._prices
        heap: list[tuple[float, int, int]] = []
        reached: dict[int, tuple[float, int]] = {}  # the loss, and the column before
        row, loss, column = first, 0.0, _START
        while True:
            base = loss + profits[row]
            heappush(heap, (base, -1 - row, column))
            for pair in range(self._starts[row], self._starts[row + 1]):
                if (other := self._columns[pair]) not in reached:
                    slack = base + prices.get(other, 0.0) - self._weights[pair]
                    heappush(heap, (slack, other, column))
            while True:
                loss, column, before = heappop(heap)
                if column not in reached:
                    break
            if column not in owners:
                break
            reached[column], row = (loss, before), owners[column]
        profits[first] -= loss
        for passed, (own_loss, _) in reached.items():
            prices[passed] = prices.get(passed, 0.0) + loss - own_loss
            profits[owners[passed]] -= loss - own_loss
        while before != _START:
            owners[column] = owners[before]
            column, before = before, reached[before][1]
        owners[column] = first

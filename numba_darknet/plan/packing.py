"""Products that differ only in where they read and write share one copy of the packed filters.

A recurrent layer multiplies by the same weights at each of hundreds of time steps.
"""

from collections.abc import Hashable
from dataclasses import replace

from numba_darknet.kernels.language import Floats
from numba_darknet.kernels.passes import Product
from numba_darknet.plan.buffers import moved
from numba_darknet.targets.base import Launch, Scheduled


class Packings:
    def __init__(self) -> None:
        self._first: dict[Hashable, list[Launch]] = {}

    def shared(self, work: Product, scheduled: Scheduled) -> Scheduled:
        """`scheduled`, or if an earlier product packs the same, its launches reading that."""
        records = work.filters, work.window, work.over, replace(work.source, data=Floats())
        key = work.weights_change, *(tuple(vars(record).values()) for record in records)
        earlier = self._first.setdefault(key, scheduled.prepare)
        if earlier is scheduled.prepare:
            return scheduled
        same = {
            own: other
            for ours, theirs in zip(scheduled.prepare, earlier, strict=True)
            for own, other in zip(ours.buffers, theirs.buffers, strict=True)
        }
        return Scheduled([moved(one, same) for one in scheduled.launches])

"""Tensors that the backward pass computes again, so that the forward pass need not keep them.

Batch norm's output is one cheap pass away from its input, and so is a shallow product from its
source. Repeating these takes no longer than fetching their results from memory would.
"""

from collections.abc import Iterable, Mapping, Sequence

from numba_darknet.kernels.language import Buffer
from numba_darknet.kernels.passes import Elementwise, Product
from numba_darknet.kernels.tensor import Tensor
from numba_darknet.plan.buffers import moved
from numba_darknet.targets.base import Launch

# Multiply-adds for each value of a product that is no longer worth repeating.
TOO_MANY_TERMS = 32


class Recomputation:
    def __init__(
        self, forward: Sequence[Launch], outputs: Mapping[int, Tensor], sources_last: bool
    ) -> None:
        """`sources_last` says that nothing overwrites what a product has read, as states are."""
        self._recipes = _definitions(forward, outputs)
        if sources_last:
            self._recipes |= _shallow_products(forward, outputs)
        self._moves: dict[Buffer, Buffer] = {}

    def supplied(self, backward: Iterable[Launch]) -> list[Launch]:
        """The launches, each after those that give it what it is the first to need again."""
        launches = []
        for launch in backward:
            for buffer in launch.buffers:
                if buffer in self._recipes:
                    self._moves[buffer] = Buffer(buffer.floats)
                    launches += self.supplied(self._recipes.pop(buffer))
            stays = self._moves.keys().isdisjoint(launch.buffers)
            launches.append(launch if stays else moved(launch, self._moves))
        return launches


def _definitions(
    forward: Sequence[Launch], outputs: Mapping[int, Tensor]
) -> dict[Buffer, list[Launch]]:
    """A buffer qualifies if each layer that has work and lies in it ends by defining it."""
    recipes: dict[Buffer, list[Launch]] = {}
    last_launches = {launch.layer: launch for launch in forward}
    spoilt = set()
    for layer, output in outputs.items():
        buffer, launch = output.data.memory, last_launches.get(layer)
        if isinstance(buffer, Buffer) and launch is not None:
            recipes.setdefault(buffer, []).append(launch)
            defined = launch.work.defines if isinstance(launch.work, Elementwise) else None
            if defined is None or vars(defined) != vars(output):
                spoilt.add(buffer)
    return {buffer: recipe for buffer, recipe in recipes.items() if buffer not in spoilt}


def _shallow_products(
    forward: Sequence[Launch], outputs: Mapping[int, Tensor]
) -> dict[Buffer, list[Launch]]:
    """Sums that a layer keeps for itself, if one launch makes them from fewer values."""
    seen: set[object] = {output.data.memory for output in outputs.values()}
    recipes = {}
    for launch in forward:
        work = launch.work
        if isinstance(work, Product) and work.locality and (sums := work.locality.writes):
            buffer, terms = sums.data.memory, work.window.taps * work.filters.group_depth
            fresh = [b for b in launch.buffers if not b.persistent and b not in seen]
            if (
                terms < min(TOO_MANY_TERMS, sums.c)
                and isinstance(buffer, Buffer)
                and fresh == [buffer]
            ):
                recipes[buffer] = [launch]
        seen.update(launch.buffers)
    return recipes

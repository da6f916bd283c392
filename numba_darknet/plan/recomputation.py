"""Outputs that the backward pass computes again, so that the forward pass need not keep them.

Batch norm keeps its input anyway, and its output is one cheap pass away from that. Repeating the
pass halves a step's memory, and costs little: the result is then in a cache when it is needed.
"""

from collections.abc import Iterable, Mapping, Sequence

from numba_darknet.kernels.language import Buffer
from numba_darknet.kernels.passes import Elementwise
from numba_darknet.kernels.tensor import Tensor
from numba_darknet.plan.buffers import moved
from numba_darknet.targets.base import Launch


class Recomputation:
    def __init__(self, forward: Sequence[Launch], outputs: Mapping[int, Tensor]) -> None:
        """A buffer qualifies if each layer that has work and lies in it ends by defining it."""
        self._recipes: dict[Buffer, list[Launch]] = {}
        self._moves: dict[Buffer, Buffer] = {}
        last_launches = {launch.layer: launch for launch in forward}
        spoilt = set()
        for layer, output in outputs.items():
            buffer, launch = output.data.memory, last_launches.get(layer)
            if isinstance(buffer, Buffer) and launch is not None:
                self._recipes.setdefault(buffer, []).append(launch)
                defined = launch.work.defines if isinstance(launch.work, Elementwise) else None
                if defined is None or vars(defined) != vars(output):
                    spoilt.add(buffer)
        for buffer in spoilt:
            del self._recipes[buffer]

    def supplied(self, backward: Iterable[Launch]) -> list[Launch]:
        """The launches, each after those that give it what it is the first to need again."""
        launches = []
        for launch in backward:
            named = launch.buffers
            for buffer in named:
                if buffer in self._recipes:
                    self._moves[buffer] = Buffer(buffer.floats)
                    launches += self.supplied(self._recipes.pop(buffer))
            stays = self._moves.keys().isdisjoint(named)
            launches.append(launch if stays else moved(launch, self._moves))
        return launches

"""[dropout]: in training, zeroes values at random and scales the rest up. Otherwise nothing."""

from typing import Annotated

from numba_darknet.graph.emitter import SEED, Emitter
from numba_darknet.graph.options import LARGEST_SPAN, Count, Range
from numba_darknet.kernels.copies import as_deposit
from numba_darknet.kernels.language import Lanes, Words, uniform, where
from numba_darknet.kernels.passes import Elementwise, Locality, kernel
from numba_darknet.kernels.records import Record
from numba_darknet.kernels.tensor import Deposit, Pixel, Tensor, deposit
from numba_darknet.layers.common.joining import Joining
from numba_darknet.layers.common.random_numbers import salt
from numba_darknet.layers.dropout import dropblock
from numba_darknet.layers.registry import register_layer

DEFAULT_SIDE = 7


@register_layer("dropout")
class Dropout(Joining):
    probability: Annotated[float, Range(0, 0.999999)] = 0.2
    dropblock: bool = False
    dropblock_size_rel: Annotated[float, Range(0, LARGEST_SPAN)] = 0.0
    dropblock_size_abs: Count = 0

    IN_PLACE = True

    def emit_forward(self, e: Emitter) -> None:
        if not e.training:
            super().emit_forward(e)
            return
        if self.dropblock:
            shorter = min(e.output.h, e.output.w)
            side = min(self.dropblock_size_abs, shorter) or self.dropblock_size_rel * shorter
            dropblock.emit_placing(e, salt(self.index), self.probability, side or DEFAULT_SIDE)
        self._emit_mask(e, e.inputs[0], as_deposit(e.output))

    def emit_backward(self, e: Emitter) -> None:
        delta = as_deposit(e.delta) if e.shares_memory(0) else e.input_delta()
        if delta is not None:
            self._emit_mask(e, e.delta, delta)

    def _emit_mask(self, e: Emitter, source: Tensor, target: Deposit) -> None:
        if self.dropblock:
            dropblock.emit_blocking(e, source, target)
            return
        odds = self.probability, 1 / (1 - self.probability)
        arguments = Dropping(source, target, e.counters, salt(self.index), *odds)
        e.run(
            Elementwise(dropout_mask, arguments, source.extent, effort=8, locality=Locality(target))
        )


class Dropping(Record):
    source: Tensor
    target: Deposit
    counters: Words
    salt: int
    probability: float
    scale: float


@kernel
def dropout_mask(a: Dropping, pixel: Pixel, c: Lanes) -> None:
    # The mask is a hash of the position, without padding: never stored, and alike on all targets.
    draw = uniform(a.counters[SEED] + a.salt, pixel.at * a.source.c + c)
    deposit(
        a.target, pixel.at, c, where(draw < a.probability, 0.0, a.source[pixel.at, c] * a.scale)
    )

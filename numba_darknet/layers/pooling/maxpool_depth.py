"""`maxpool_depth`: output channel k is the largest of the input's channels k, k + outputs, ..."""

from numba_darknet.graph.emitter import Emitter
from numba_darknet.kernels.copies import as_deposit
from numba_darknet.kernels.language import Lanes, device, divide, where
from numba_darknet.kernels.passes import Elementwise, kernel
from numba_darknet.kernels.records import Record
from numba_darknet.kernels.tensor import Deposit, Pixel, Tensor, deposit


class DepthPooling(Record):
    """`pooled` is the output, or its delta."""

    x: Tensor
    pooled: Tensor
    target: Deposit


def emit_forward(e: Emitter) -> None:
    x, y = e.inputs[0], e.output
    arguments = DepthPooling(x, y, as_deposit(y))
    e.run(
        Elementwise(maxpool_depth_forward, arguments, y.extent, scalar=True, effort=3 * x.c // y.c)
    )


def emit_backward(e: Emitter) -> None:
    if (delta := e.input_delta()) is not None:
        x, y = e.inputs[0], e.delta
        arguments = DepthPooling(x, y, delta)
        e.run(
            Elementwise(
                maxpool_depth_backward, arguments, x.extent, scalar=True, effort=3 * x.c // y.c
            )
        )


@device
def _winner(a: DepthPooling, pixel: int, first: int) -> int:
    # Counted first, or a GPU's compiler would count the turns with a 64-bit division.
    winner, (rivals, _) = first, divide(a.x.c - 1 - first, a.pooled.c)
    for rival in range(1, rivals + 1):
        channel = first + rival * a.pooled.c
        if a.x[pixel, channel] > a.x[pixel, winner]:
            winner = channel
    return winner


@kernel
def maxpool_depth_forward(a: DepthPooling, pixel: Pixel, c: Lanes) -> None:
    deposit(a.target, pixel.at, c, a.x[pixel.at, _winner(a, pixel.at, c.first)])


@kernel
def maxpool_depth_backward(a: DepthPooling, pixel: Pixel, c: Lanes) -> None:
    _, first = divide(c.first, a.pooled.c)
    won = _winner(a, pixel.at, first) == c.first
    deposit(a.target, pixel.at, c, where(won, a.pooled[pixel.at, first], 0.0))

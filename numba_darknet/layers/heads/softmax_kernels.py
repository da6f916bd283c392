"""The softmax of runs of each pixel's channels."""

from collections.abc import Sequence

from numba_darknet.graph.emitter import Emitter
from numba_darknet.kernels.language import Lanes, Words, maximum, real
from numba_darknet.kernels.maths import LARGEST, exp
from numba_darknet.kernels.passes import Elementwise, kernel
from numba_darknet.kernels.records import Record
from numba_darknet.kernels.tensor import Pixel, Tensor


class Softening(Record):
    x: Tensor
    y: Tensor
    groups: Words
    sharpness: float


def emit_softmax(
    e: Emitter, x: Tensor, y: Tensor, groups: Sequence[tuple[int, int]], temperature: float = 1.0
) -> None:
    """A group is its first channel and its length. Other channels of `y` stay as they are."""
    softening, over = (
        Softening(x, y, e.table(groups), 1 / temperature),
        y.with_channels(len(groups)),
    )
    e.run(
        Elementwise(softmax_forward, softening, over, scalar=True, effort=20 * y.c // len(groups))
    )


@kernel
def softmax_forward(a: Softening, pixel: Pixel, group: Lanes) -> None:
    first = a.groups[2 * group.first]
    end = first + a.groups[2 * group.first + 1]
    largest, total = real(-LARGEST), real(0.0)
    for index in range(first, end):
        largest = maximum(largest, a.x[pixel.at, index])
    for index in range(first, end):
        share = exp((a.x[pixel.at, index] - largest) * a.sharpness)
        a.y[pixel.at, index] = share
        total += share
    for index in range(first, end):
        a.y[pixel.at, index] = a.y[pixel.at, index] / total

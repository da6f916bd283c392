"""[local_avgpool]: the mean of the positions of each window that lie inside the map."""

from numba_darknet.graph.emitter import Emitter
from numba_darknet.kernels.copies import as_deposit
from numba_darknet.kernels.language import Lanes, device, divide, maximum, minimum, splat
from numba_darknet.kernels.passes import Elementwise, Window, kernel
from numba_darknet.kernels.records import Record
from numba_darknet.kernels.tensor import Deposit, Extent, Pixel, Tensor, deposit, pixel_at
from numba_darknet.layers.pooling.pooled import Pooled
from numba_darknet.layers.registry import register_layer


@register_layer("local_avgpool")
class LocalAvgpool(Pooled):
    def emit_forward(self, e: Emitter) -> None:
        averaging = Averaging(e.inputs[0], as_deposit(e.output), self.window)
        e.run(
            Elementwise(local_avgpool_forward, averaging, e.output.extent, effort=self.window.taps)
        )

    def emit_backward(self, e: Emitter) -> None:
        if (delta := e.input_delta()) is not None:
            averaging = Averaging(e.delta, delta, self.window)
            e.run(
                Elementwise(
                    local_avgpool_backward, averaging, delta.extent, effort=self.window.taps
                )
            )


class Averaging(Record):
    source: Tensor
    target: Deposit
    window: Window


@device
def _inside(w: Window, x: Extent, row: int, column: int) -> tuple[int, int, int, int]:
    """The top, bottom, left and right of an output's window, cut to the map."""
    top, left = row * w.stride_y - w.pad_y, column * w.stride_x - w.pad_x
    bottom, right = minimum(top + w.size_y, x.h), minimum(left + w.size_x, x.w)
    return maximum(top, 0), bottom, maximum(left, 0), right


@kernel
def local_avgpool_forward(a: Averaging, pixel: Pixel, c: Lanes) -> None:
    top, bottom, left, right = _inside(a.window, a.source, pixel.y, pixel.x)
    total = splat(0.0, c)
    for y in range(top, bottom):
        for x in range(left, right):
            total += a.source[pixel_at(a.source, pixel.image, y, x), c]
    deposit(a.target, pixel.at, c, total / maximum(1, (bottom - top) * (right - left)))


@kernel
def local_avgpool_backward(a: Averaging, pixel: Pixel, c: Lanes) -> None:
    """Each input asks the windows that hold it, so that no two calls write one place."""
    delta, w, total = a.source, a.window, splat(0.0, c)
    first_y, _ = divide(maximum(0, pixel.y + w.pad_y - w.size_y + w.stride_y), w.stride_y)
    first_x, _ = divide(maximum(0, pixel.x + w.pad_x - w.size_x + w.stride_x), w.stride_x)
    last_y, _ = divide(pixel.y + w.pad_y, w.stride_y)
    last_x, _ = divide(pixel.x + w.pad_x, w.stride_x)
    for y in range(first_y, minimum(last_y + 1, delta.h)):
        for x in range(first_x, minimum(last_x + 1, delta.w)):
            top, bottom, left, right = _inside(w, a.target, y, x)
            total += delta[pixel_at(delta, pixel.image, y, x), c] / (
                (bottom - top) * (right - left)
            )
    deposit(a.target, pixel.at, c, total)

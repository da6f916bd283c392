"""Convolutions with weights of one size, plus or minus, and for xnor with inputs of 1 or -1.

They give the results of Darknet's `binary` and `xnor`, at the speed of any other convolution.
"""

from dataclasses import dataclass

from numba_darknet.graph.emitter import Emitter
from numba_darknet.graph.rewired import Rewired
from numba_darknet.kernels.activations import Activation
from numba_darknet.kernels.copies import as_deposit, copy
from numba_darknet.kernels.language import Floats, Lanes, Vec, device, real, where
from numba_darknet.kernels.maths import absolute
from numba_darknet.kernels.passes import Elementwise, kernel
from numba_darknet.kernels.records import Record
from numba_darknet.kernels.tensor import Deposit, Extent, Pixel
from numba_darknet.layers.common.activated import activating, sloping
from numba_darknet.layers.conv.products import Convolution, Output


@device
def sign(x: Vec) -> Vec:
    return where(x >= 0, 1.0, -1.0)


@device
def sign_slope(x: Vec, y: Vec) -> Vec:
    return where((x > -1) & (x < 1), 1.0, 0.0)


SIGN = Activation.of(sign, sign_slope)


class Binarising(Record):
    weights: Floats
    replacements: Floats
    length: int


@dataclass(frozen=True)
class Binarised(Convolution):
    """The gradient with respect to the replacements goes to the real weights as it is."""

    xnor: bool

    def emit_output(self, e: Emitter, output: Output, scale: Floats | None) -> None:
        inner = self._rewired(e)
        work = Binarising(e.param("weights"), inner.param("weights"), self._length)
        filters = Extent(1, 1, self.filters, 1)
        e.prepare(Elementwise(binarise_filter, work, filters, scalar=True, effort=4 * work.length))
        if self.xnor:
            e.run(activating(e.inputs[0], inner.inputs[0], SIGN))
        super().emit_output(inner, output, scale)

    def emit_weight_gradient(self, e: Emitter) -> None:
        super().emit_weight_gradient(self._rewired(e))

    def emit_input_delta(self, e: Emitter, delta: Deposit) -> None:
        if not self.xnor:
            super().emit_input_delta(self._rewired(e), delta)
            return
        x, share = e.inputs[0], e.tensor("signs' delta", delta)
        super().emit_input_delta(self._rewired(e), as_deposit(share))
        e.run(sloping(x, x, SIGN, share))
        e.run(copy(share, delta))

    @property
    def _length(self) -> int:
        return self.channels // self.groups * self.window.taps

    def _rewired(self, e: Emitter) -> Emitter:
        weights = e.floats("binary weights", self.filters * self._length, persistent=True)
        signs = e.tensor("signs", e.inputs[0]) if self.xnor else None
        return Rewired(e, x=signs, params={"weights": weights})


@kernel
def binarise_filter(a: Binarising, pixel: Pixel, c: Lanes) -> None:
    first, total = pixel.at * a.length, real(0.0)
    for index in range(first, first + a.length):
        total += absolute(a.weights[index])
    mean = total / a.length
    for index in range(first, first + a.length):
        a.replacements[index] = where(a.weights[index] > 0, mean, -mean)

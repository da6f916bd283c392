"""[normalization]: divides each value by the energy of the channels around it."""

from numba_darknet.graph.emitter import Emitter
from numba_darknet.graph.layer import Layer, Shape
from numba_darknet.graph.options import Positive
from numba_darknet.kernels.copies import as_deposit
from numba_darknet.kernels.language import Lanes, maximum, minimum
from numba_darknet.kernels.maths import exp, log
from numba_darknet.kernels.passes import Elementwise, kernel
from numba_darknet.kernels.records import Record
from numba_darknet.kernels.tensor import Pixel, Tensor
from numba_darknet.layers.common.scaling import multiply
from numba_darknet.layers.registry import register_layer


@register_layer("normalization")
class Normalization(Layer):
    size: Positive = 5
    alpha: float = 0.0001
    beta: float = 0.75
    kappa: float = 1.0

    def shape(self, *inputs: Shape) -> Shape:
        if self.size // 2 >= inputs[0].c:
            cause = f"has size={self.size}, but only {inputs[0].c} input channels."
            raise self.error("size", cause, "Make size less than twice the channels.")
        return inputs[0]

    def emit_forward(self, e: Emitter) -> None:
        x, factors = e.inputs[0], e.tensor("factors", e.output)
        reach = (self.size - 1) // 2, self.size // 2
        damping = Damping(x, factors, *reach, self.alpha, self.beta, self.kappa)
        e.run(Elementwise(lrn_factors, damping, x.extent, scalar=True, effort=40 + self.size))
        e.run(multiply(x, factors, as_deposit(e.output)))

    def emit_backward(self, e: Emitter) -> None:
        # Darknet takes the factors as constants.
        if (delta := e.input_delta()) is not None:
            e.run(multiply(e.delta, e.tensor("factors", e.output), delta))


class Damping(Record):
    x: Tensor
    factors: Tensor
    below: int
    above: int
    alpha: float
    beta: float
    kappa: float


@kernel
def lrn_factors(a: Damping, pixel: Pixel, c: Lanes) -> None:
    # Darknet's running sum misses this channel at its start, and so lacks it everywhere.
    energy = -a.x[pixel.at, a.above] * a.x[pixel.at, a.above]
    for channel in range(maximum(0, c.first - a.below), minimum(a.x.c, c.first + a.above + 1)):
        energy += a.x[pixel.at, channel] * a.x[pixel.at, channel]
    a.factors[pixel.at, c] = exp(-log(a.kappa + a.alpha * energy) * a.beta)

"""[scale_channels]: an earlier layer times a gate, which has a value per channel or per pixel."""

from numba_darknet.graph.emitter import Emitter
from numba_darknet.graph.layer import Shape
from numba_darknet.kernels.activation_registry import activate
from numba_darknet.kernels.activations import LINEAR, Activation
from numba_darknet.kernels.copies import as_deposit
from numba_darknet.kernels.language import Lanes, splat
from numba_darknet.kernels.passes import Elementwise, kernel
from numba_darknet.kernels.records import Record
from numba_darknet.kernels.tensor import Deposit, Pixel, Tensor, deposit
from numba_darknet.layers.common.activated import Activated
from numba_darknet.layers.registry import register_layer


@register_layer("scale_channels")
class ScaleChannels(Activated):
    from_: int
    scale_wh: bool = False

    def sources(self) -> tuple[int, ...]:
        return self.index - 1, *self.earlier("from", (self.from_,))

    def shape(self, *inputs: Shape) -> Shape:
        gate, x = inputs
        needed = Shape(1, x.h, x.w) if self.scale_wh else Shape(x.c, 1, 1)
        if gate != needed:
            raise self.error(
                "from",
                f"needs a gate of {needed} to scale {x}, but the layer before it gives {gate}.",
                "Check from, scale_wh, and the filters of the layer before.",
            )
        return x

    def emit_forward(self, e: Emitter) -> None:
        gate, x = e.inputs
        y, activation = self.destination(e)
        gating = Gating(x, gate, self.scale_wh, activation, as_deposit(y))
        e.run(Elementwise(scale_by_gate, gating, x.extent, effort=3))
        self.emit_activation(e)

    def emit_backward(self, e: Emitter) -> None:
        self.emit_activation_backward(e)
        gate, x = e.inputs
        if (delta := e.input_delta(1)) is not None:
            gating = Gating(e.delta, gate, self.scale_wh, LINEAR, delta)
            e.run(Elementwise(scale_by_gate, gating, x.extent, effort=3))
        if (delta := e.input_delta(0)) is not None:
            body, terms = (sum_channels, x.c) if self.scale_wh else (sum_pixels, x.h * x.w)
            arguments = GateDelta(x, e.delta, delta)
            e.run(Elementwise(body, arguments, gate.extent, self.scale_wh, effort=2 * terms))


class Gating(Record):
    x: Tensor
    gate: Tensor
    per_pixel: bool
    activation: Activation
    y: Deposit


class GateDelta(Record):
    x: Tensor
    delta: Tensor
    gate_delta: Deposit


@kernel
def scale_by_gate(a: Gating, pixel: Pixel, c: Lanes) -> None:
    gate = a.gate[pixel.at, 0] if a.per_pixel else a.gate[pixel.image, c]
    deposit(a.y, pixel.at, c, activate(a.activation, a.x[pixel.at, c] * gate))


@kernel
def sum_pixels(a: GateDelta, gate: Pixel, c: Lanes) -> None:
    area, total = a.x.h * a.x.w, splat(0.0, c)
    for at in range(gate.image * area, (gate.image + 1) * area):
        total += a.x[at, c] * a.delta[at, c]
    deposit(a.gate_delta, gate.at, c, total)


@kernel
def sum_channels(a: GateDelta, gate: Pixel, c: Lanes) -> None:
    total = splat(0.0, c)
    for channel in range(a.x.c):
        total += a.x[gate.at, channel] * a.delta[gate.at, channel]
    deposit(a.gate_delta, gate.at, c, total)

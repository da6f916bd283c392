"""`antialiasing`: the layer works at stride 1, and a fixed blur then takes its strides."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from numba_darknet.graph.emitter import Emitter
from numba_darknet.graph.layer import Shape
from numba_darknet.graph.options import Range
from numba_darknet.graph.rewired import Rewired
from numba_darknet.kernels.copies import as_deposit
from numba_darknet.kernels.passes import Window
from numba_darknet.kernels.tensor import Extent, Tensor
from numba_darknet.layers.conv.products import Convolution
from numba_darknet.layers.conv.weighted import best_convolution, plain_output

Antialiasing = Annotated[int, Range(0, 2)]
PROFILES = {1: (0.25, 0.5, 0.25), 2: (0.5, 0.5)}
Emit = Callable[[Emitter], None]


@dataclass(frozen=True)
class Blur:
    """`sharp` is the shape of the layer's own result. A `kind` of 0 leaves that as it is."""

    kind: int
    sharp: Shape
    stride_y: int
    stride_x: int

    @property
    def window(self) -> Window:
        size = len(PROFILES[self.kind])
        return Window(size, size, self.stride_y, self.stride_x, (size - 1) // 2, (size - 1) // 2)

    @property
    def shape(self) -> Shape:
        if not self.kind:
            return self.sharp
        (c, h, w), slack = self.sharp, 2 * self.window.pad_x - self.window.size_x
        return Shape(c, (h + slack) // self.stride_y + 1, (w + slack) // self.stride_x + 1)

    def emit_forward(self, e: Emitter, forward: Emit) -> None:
        if not self.kind:
            forward(e)
            return
        forward(Rewired(e, y=self._tensor(e, "sharp")))
        self._convolution.emit_output(self._rewired(e), plain_output(e, e.output), None)

    def emit_backward(self, e: Emitter, backward: Emit) -> None:
        if not self.kind:
            backward(e)
            return
        delta = self._tensor(e, "sharp delta")
        self._convolution.emit_input_delta(self._rewired(e), as_deposit(delta))
        backward(Rewired(e, y=self._tensor(e, "sharp"), y_delta=delta))

    @property
    def _convolution(self) -> Convolution:
        return best_convolution(self.window, self.sharp.c, self.sharp.c, groups=self.sharp.c)

    def _tensor(self, e: Emitter, name: str) -> Tensor:
        return e.tensor(name, Extent(e.output.n, self.sharp.h, self.sharp.w, self.sharp.c))

    def _rewired(self, e: Emitter) -> Emitter:
        taps = np.outer(PROFILES[self.kind], PROFILES[self.kind])
        weights = e.constant(np.tile(taps, (self.sharp.c, 1)))
        return Rewired(e, x=self._tensor(e, "sharp"), scope="blur ", params={"weights": weights})

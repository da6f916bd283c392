"""A convolution's work for one chosen tile, on tensors whose padding channels hold NaN."""

from dataclasses import dataclass

import numpy as np

from numba_darknet.kernels.language import Buffer, Floats
from numba_darknet.kernels.passes import FilterGradient, Filters, Product, Source, Window
from numba_darknet.kernels.tensor import Extent, Tensor, ceil_div, padded
from numba_darknet.targets.cuda.filter_gradient import schedule_filter_gradient
from numba_darknet.targets.cuda.product import Parts, schedule_product, store_part
from numba_darknet.targets.cuda.tiles import SHAPES, Split, make_tile
from numba_darknet.targets.cuda_sim.target import SIMULATED_CHIP

PRODUCT_TILES = [(precision, shape) for precision, shapes in SHAPES.items() for shape in shapes]
GRADIENT_TILES = [(precision, shape) for precision, shape in PRODUCT_TILES if precision != "fp16"]


def tile_name(value):
    return value if isinstance(value, str) else f"{value.rows}x{value.columns}"


def stored(array):
    values = np.ascontiguousarray(array, np.float32)
    return Floats(Buffer(values.size, persistent=True, initial=values))


def channels_last(array):
    n, c, h, w = array.shape
    values = np.full((n, h, w, padded(c, 4) + 4), np.nan)
    values[..., :c] = array.transpose(0, 2, 3, 1)
    return Tensor(n, h, w, c, stored(values), values.shape[-1])


@dataclass
class Convolution:
    n: int = 2
    c: int = 22
    h: int = 9
    w: int = 17
    filters: int = 70
    size: int = 3
    stride: int = 1
    pad: int = 1
    dilation: int = 1
    groups: int = 1

    def __post_init__(self):
        rng, reach = np.random.default_rng(0), (self.size - 1) * self.dilation + 1
        h, w = ((side + 2 * self.pad - reach) // self.stride + 1 for side in (self.h, self.w))
        self.over = Extent(self.n, h, w, self.filters)
        self.x, self.weights, self.delta = (
            rng.standard_normal(shape, np.float32)
            for shape in (
                (self.n, self.c, self.h, self.w),
                (self.filters, self.c // self.groups, self.size, self.size),
                (self.n, self.filters, h, w),
            )
        )
        pairs = self.size, self.stride, self.pad, self.dilation
        self.window = Window(*(value for value in pairs for _ in "yx"))

    def _filters(self, data):
        columns, depth, taps = self.filters // self.groups, self.c // self.groups, self.size**2
        steps = columns * depth * taps, depth * taps, taps, self.size, 1
        return Filters(data, self.filters, self.c, columns, depth, *steps)

    def product(self, precision, shape, share):
        """The setup, the launches, and the output: [pixel][padded channel]."""
        pixels, step = self.over.pixels, padded(self.filters, 4)
        out = Parts(stored(np.zeros((pixels, step))), 1, pixels, step)
        source, filters = Source.of(channels_last(self.x)), self._filters(stored(self.weights))
        work = Product(store_part, out, self.over, source, self.window, filters)
        tile = make_tile(shape, precision, transposed=False)
        whole = schedule_product(work, Split(tile, 1, 2**20), SIMULATED_CHIP)
        parts = ceil_div(whole.launches[0].job.panels.rows, share)
        scheduled = schedule_product(work, Split(tile, parts, share), SIMULATED_CHIP)
        return scheduled.prepare, scheduled.launches, out.data

    def gradient(self, precision, shape, share):
        """The same for the weights' gradient, which is added to ones."""
        out = stored(np.ones_like(self.weights))
        source, delta = Source.of(channels_last(self.x)), channels_last(self.delta)
        work = FilterGradient(source, self.window, delta, self._filters(out))
        split = Split(make_tile(shape, precision, True), ceil_div(self.over.pixels, share), share)
        return [], schedule_filter_gradient(work, split, SIMULATED_CHIP), out

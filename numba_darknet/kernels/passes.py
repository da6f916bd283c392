"""What a layer can ask of a target: four loop patterns, each around a function of the layer's.

The layer's function holds the arithmetic, for one group of lanes. Each target writes the loops,
its *schedules*, once. `over` gives the positions and channels to cover; channels are rounded up to
the target's granule, unless `scalar` asks for exactly `over.c` calls with one lane each.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from numba_darknet.kernels.language import (
    REGISTER_COUNT,
    Floats,
    Function,
    Lanes,
    Registers,
    device,
)
from numba_darknet.kernels.records import Record
from numba_darknet.kernels.source import is_ours
from numba_darknet.kernels.tensor import Extent, Tensor
from numba_darknet.kernels.validation import check_kernel, check_operands

Body = Callable[..., Any]
PASSES: set[Body] = set()


def kernel(function: Function) -> Function:
    """Registers a pass: a function that a schedule calls, and that every target must compile."""
    PASSES.add(function)
    return device(function)


class Window(Record):
    """Tap (ty, tx) of output (y, x) lies in row `y * stride_y - pad_y + ty * dilation_y`."""

    size_y: int
    size_x: int
    stride_y: int
    stride_x: int
    pad_y: int
    pad_x: int
    dilation_y: int = 1
    dilation_x: int = 1

    @property
    def taps(self) -> int:
        return self.size_y * self.size_x

    @property
    def height(self) -> int:
        return (self.size_y - 1) * self.dilation_y + 1

    @property
    def is_point(self) -> bool:
        """Whether each output sees just the pixel in its own place."""
        return (self.taps, self.stride_y, self.stride_x, self.pad_y, self.pad_x) == (1, 1, 1, 0, 0)


class Source(Extent):
    """What a product reads. It may be planar, as a network's input is."""

    data: Floats
    image_step: int
    pixel_step: int
    channel_step: int

    @classmethod
    def of(cls, x: Tensor) -> "Source":
        return cls(x.n, x.h, x.w, x.c, x.data, x.h * x.w * x.step, x.step, 1)

    @classmethod
    def planar(cls, x: Extent, data: Floats) -> "Source":
        return cls(x.n, x.h, x.w, x.c, data, x.c * x.h * x.w, 1, x.h * x.w)


class Filters(Record):
    """Weights where they lie, in the order of Darknet's files, as a matrix for each tap.

    Output `column` of group g meets only the `group_depth` input channels of that group. Its
    weight for the k-th of them is at `data[g * group_step + (column % group_columns) * column_step
    + k * depth_step + ty * tap_y_step + tx * tap_x_step]`, times `scale[column]` if `scaled`.
    """

    data: Floats
    columns: int
    depth: int
    group_columns: int
    group_depth: int
    group_step: int
    column_step: int
    depth_step: int
    tap_y_step: int
    tap_x_step: int
    scale: Floats = Floats()
    scaled: int = 0


class Locality(Record):
    """A promise that lets a target do work a band of rows at a time, along with its neighbours.

    For each of its rows, the work writes only that row of `writes`, and reads only that row of its
    tensors, except for `source`. Of that it reads the rows under `window`, or without a
    window any of the same image. Whatever else it reads, no local work writes.
    """

    writes: Tensor | None
    source: Tensor | Source | None = None
    window: Window | None = None


@dataclass(frozen=True)
class Elementwise:
    """`body(arguments, pixel: Pixel, c: Lanes)` everywhere, in any order.

    `effort` is roughly the operations for one value; it sizes the work items. Work that `defines` a
    tensor writes that and nothing else, so a plan may repeat it instead of keeping the result.
    """

    body: Body
    arguments: Record
    over: Extent
    scalar: bool = False
    effort: int = 1
    defines: Tensor | None = None
    locality: Locality | None = None

    def __post_init__(self) -> None:
        if not is_ours(self.body):
            check_kernel(self.body, "the body of an Elementwise", "a", "pixel", "c")
            check_operands(self.arguments, self.over)


@device
def _leave_totals(arguments: Record, origin: int, pixels: int, c: Lanes, totals: Registers) -> None:
    pass


@dataclass(frozen=True)
class Sums:
    """`count` sums for each channel, over all pixels, in an order that the shapes alone decide.

    `terms(arguments, pixel: Pixel, c: Lanes, totals: Registers, origin: int)` adds one pixel's
    share to `totals`. In the end `finish(arguments, c, totals)` gets the sums. With `for_update`,
    it only adds them to a gradient, which can wait for the end of the backward pass.

    Terms may be measured from the pixel `origin`. Unless that is 0, `rebase(arguments, origin,
    pixels, c, totals)` is then called to make the totals of that many pixels count from pixel 0.
    """

    terms: Body
    finish: Body
    arguments: Record
    over: Extent
    count: int
    scalar: bool = False
    effort: int = 1
    locality: Locality | None = None
    for_update: bool = False
    rebase: Body = _leave_totals

    def __post_init__(self) -> None:
        if not (is_ours(self.terms) and is_ours(self.finish)):
            check_kernel(self.terms, "the terms of a Sums", "a", "pixel", "c", "totals", "origin")
            check_kernel(self.finish, "the finish of a Sums", "a", "c", "totals")
            check_operands(self.arguments, self.over)
            if is_ours(self.finish) and not hasattr(self.arguments, "gradient"):
                raise TypeError("add_to_gradient needs an argument called gradient")
            if not 1 <= self.count <= REGISTER_COUNT:
                raise ValueError(f"count must be from 1 to {REGISTER_COUNT}, not {self.count}")


@dataclass(frozen=True)
class Product:
    """An implicit matrix product: `finish(arguments, pixel: int, c: Lanes, total: Vec)`.

    `total` is the sum over the window's taps and the source's channels of source times filter.
    Outside the source lie zeros. Targets repack the filters whenever the weights change.
    """

    finish: Body
    arguments: Record
    over: Extent
    source: Source
    window: Window
    filters: Filters
    weights_change: bool = False  # in training, where a costly repacking must pay off in one step
    locality: Locality | None = None
    frugal: bool = False  # packed filters should take little more room than the weights
    # The lowest and highest value of each of the source's channels, if 8 bits may stand for them.
    # A third row may hold their means, by which the bias of the rounded weights is corrected.
    ranges: NDArray[np.float32] | None = None

    @property
    def flops(self) -> int:
        return 2 * self.over.pixels * self.over.c * self.window.taps * self.filters.group_depth


@dataclass(frozen=True)
class FilterGradient:
    """Adds to each weight of `gradient` the sum over pixels of its source value times `delta`."""

    source: Source
    window: Window
    delta: Tensor
    gradient: Filters

    @property
    def locality(self) -> Locality:
        return Locality(None, self.source, self.window)

    @property
    def flops(self) -> int:
        return 2 * self.delta.pixels * self.delta.c * self.window.taps * self.gradient.group_depth


Work = Elementwise | Sums | Product | FilterGradient

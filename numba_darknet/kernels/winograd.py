"""Winograd's method for 3 x 3 filters. With blocks of 4 x 4, 36 multiplications do the work of 144.

A patch and a filter are each transformed along both axes into points, which are multiplied one by
one, and the sum over channels is transformed back. Larger blocks save more, but the filters grow.
"""

from collections.abc import Callable

from numba_darknet.kernels import winograd_transforms as transforms
from numba_darknet.kernels.language import (
    Floats,
    Lanes,
    Registers,
    device,
    gather,
    registers,
    unroll,
)
from numba_darknet.kernels.passes import Filters, Source, Window
from numba_darknet.kernels.records import Fixed, Record
from numba_darknet.kernels.tensor import Extent, Pixel, ceil_div

Transform = Callable[[Registers, int, int], None]


class Method(Record):
    """Blocks of `outputs` x `outputs`, from patches of `side` x `side`."""

    outputs: Fixed
    side: Fixed
    spread_patch: Transform
    spread_filter: Transform
    collect_outputs: Transform
    stride: Fixed = 1

    @property
    def points(self) -> int:
        return self.side**2

    def grid(self, over: Extent) -> Extent:
        """Counts the blocks of an output."""
        return Extent(
            over.n, ceil_div(over.h, self.outputs), ceil_div(over.w, self.outputs), over.c
        )

    def performed_share(self, over: Extent) -> float:
        """The multiplications for an output, as a share of the direct sum's."""
        return self.points * self.grid(over).pixels / (9 * over.pixels)


F2 = Method(
    2, 4, transforms.spread_patch_2, transforms.spread_filter_2, transforms.collect_outputs_2
)
F3 = Method(
    3, 5, transforms.spread_patch_3, transforms.spread_filter_3, transforms.collect_outputs_3
)
F4 = Method(
    4, 6, transforms.spread_patch_4, transforms.spread_filter_4, transforms.collect_outputs_4
)
STRIDED = Method(
    3,
    7,
    transforms.spread_strided_patch,
    transforms.spread_strided_filter,
    transforms.collect_strided_outputs,
    stride=2,
)
METHODS = F2, F3, F4, STRIDED


class Transformed(Record):
    """Filters laid out [point][panel][depth][column], with `point_step` floats for each point."""

    data: Floats
    count: int
    columns: int
    point_step: int
    first_column: int


class FilterTransform(Record):
    method: Method
    filters: Filters
    transformed: Transformed


def applies(method: Method, source: Source, window: Window, filters: Filters) -> bool:
    steps = window.stride_y, window.stride_x, window.dilation_y, window.dilation_x
    return (
        window.size_y == window.size_x == 3
        and steps == (method.stride, method.stride, 1, 1)
        and filters.group_depth == filters.depth
        and source.channel_step == 1
    )


@device
def transform_filters(a: FilterTransform, place: Pixel, c: Lanes) -> None:
    """A place is a panel and an input channel; the lanes are columns of that panel."""
    filters, out, side = a.filters, a.transformed, a.method.side
    first = out.first_column + place.image * out.columns
    count = filters.columns - first - c.first
    if count <= 0:
        return
    weights = filters.data + (
        (first + c.first) * filters.column_step + place.x * filters.depth_step
    )
    scale = filters.scale[first + c] if filters.scaled else 1.0
    v = registers(c)
    for ty in unroll(3):
        for tx in unroll(3):
            tap = weights + (ty * filters.tap_y_step + tx * filters.tap_x_step)
            v[ty * side + tx] = gather(tap, filters.column_step, c, count) * scale
        a.method.spread_filter(v, ty * side, 1)
    for x in unroll(side):
        a.method.spread_filter(v, x, side)
        for y in unroll(side):
            out.data[(y * side + x) * out.point_step + place.at * out.columns + c] = v[y * side + x]

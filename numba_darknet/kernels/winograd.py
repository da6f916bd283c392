"""Winograd's method for 3 x 3 filters. With blocks of 4 x 4, 36 multiplications do the work of 144.

A patch and a filter are each transformed along both axes into points, which are multiplied one by
one, and the sum over channels is transformed back. Larger blocks save more, but the filters grow.
"""

from collections.abc import Callable

from numba_darknet.kernels import winograd_transforms as transforms
from numba_darknet.kernels.language import (
    Registers,
)
from numba_darknet.kernels.passes import Filters, Source, Window
from numba_darknet.kernels.records import Fixed, Record
from numba_darknet.kernels.tensor import Extent, ceil_div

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


def applies(method: Method, source: Source, window: Window, filters: Filters) -> bool:
    steps = window.stride_y, window.stride_x, window.dilation_y, window.dilation_x
    return (
        window.size_y == window.size_x == 3
        and steps == (method.stride, method.stride, 1, 1)
        and filters.group_depth == filters.depth
        and source.channel_step == 1
        and (filters.tap_y_step, filters.tap_x_step) in ((3, 1), (-3, -1))
    )

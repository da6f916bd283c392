"""Winograd's F(4x4, 3x3): 36 multiplications give 16 outputs, where the direct sum takes 144.

A 6 x 6 patch and a 3 x 3 filter are each transformed into 36 points, multiplied point by point, and
the sum over channels is transformed back. Each transform is the one below, along both axes. The
points are 0, ±1, ±2 and infinity, which keeps the error near 1e-6 of the result.
"""

from numba_darknet.kernels.language import (
    Floats,
    Lanes,
    Registers,
    Vec,
    device,
    gather,
    registers,
    unroll,
)
from numba_darknet.kernels.passes import Filters, Source, Window
from numba_darknet.kernels.records import Record
from numba_darknet.kernels.tensor import Pixel

OUTPUTS, SIDE, POINTS = 4, 6, 36


class Transformed(Record):
    """Filters laid out [point][panel][depth][column], with `point_step` floats for each point."""

    data: Floats
    count: int
    columns: int
    point_step: int
    first_column: int


class FilterTransform(Record):
    filters: Filters
    transformed: Transformed


def applies(source: Source, window: Window, filters: Filters) -> bool:
    plain = window.stride_y, window.stride_x, window.dilation_y, window.dilation_x
    return (
        window.size_y == window.size_x == 3
        and plain == (1, 1, 1, 1)
        and filters.group_depth == filters.depth
        and source.channel_step == 1
    )


@device
def spread_patch(v: Registers, first: int, step: int) -> None:
    """Six values of a patch become six points, in place."""
    d0, d1, d2 = v[first], v[first + step], v[first + 2 * step]
    d3, d4, d5 = v[first + 3 * step], v[first + 4 * step], v[first + 5 * step]
    even, odd = d4 - 4 * d2, d3 - 4 * d1
    near, far = d4 - d2, d3 - d1
    v[first], v[first + 5 * step] = 4 * d0 + (d4 - 5 * d2), 4 * d1 + (d5 - 5 * d3)
    v[first + step], v[first + 2 * step] = even + odd, even - odd
    v[first + 3 * step], v[first + 4 * step] = near + 2 * far, near - 2 * far


@device
def spread_filter(v: Registers, first: int, step: int) -> None:
    """Three taps become six points."""
    g0, g1, g2 = v[first], v[first + step], v[first + 2 * step]
    near, far = (g0 + g2) * (-1 / 6), g0 * (1 / 24) + g2 * (1 / 6)
    v[first], v[first + 5 * step] = g0 * 0.25, g2
    v[first + step], v[first + 2 * step] = near - g1 * (1 / 6), near + g1 * (1 / 6)
    v[first + 3 * step], v[first + 4 * step] = far + g1 * (1 / 12), far - g1 * (1 / 12)


@device
def collect_outputs(v: Registers, first: int, step: int) -> None:
    """Six points become four outputs."""
    near_sum, near_gap = _sum_and_gap(v[first + step], v[first + 2 * step])
    far_sum, far_gap = _sum_and_gap(v[first + 3 * step], v[first + 4 * step])
    v[first] = v[first] + near_sum + far_sum
    v[first + step], v[first + 2 * step] = near_gap + 2 * far_gap, near_sum + 4 * far_sum
    v[first + 3 * step] = near_gap + 8 * far_gap + v[first + 5 * step]


@device
def spread_deltas(v: Registers, first: int, step: int) -> None:
    """Four deltas become six points: the transpose of `collect_outputs`."""
    d0, d1, d2, d3 = v[first], v[first + step], v[first + 2 * step], v[first + 3 * step]
    v[first + step], v[first + 2 * step] = _sum_and_gap(d0 + d2, d1 + d3)
    v[first + 3 * step], v[first + 4 * step] = _sum_and_gap(d0 + 4 * d2, 2 * d1 + 8 * d3)
    v[first + 5 * step] = d3


@device
def collect_gradient(v: Registers, first: int, step: int) -> None:
    """Six points become the gradients of three taps: the transpose of `spread_filter`."""
    near_sum, near_gap = _sum_and_gap(v[first + step], v[first + 2 * step])
    far_sum, far_gap = _sum_and_gap(v[first + 3 * step], v[first + 4 * step])
    v[first] = v[first] * 0.25 - near_sum * (1 / 6) + far_sum * (1 / 24)
    v[first + step] = far_gap * (1 / 12) - near_gap * (1 / 6)
    v[first + 2 * step] = (far_sum - near_sum) * (1 / 6) + v[first + 5 * step]


@device
def _sum_and_gap(a: Vec, b: Vec) -> tuple[Vec, Vec]:
    return a + b, a - b


@device
def transform_filters(a: FilterTransform, place: Pixel, c: Lanes) -> None:
    """A place is a panel and an input channel; the lanes are columns of that panel."""
    filters, out = a.filters, a.transformed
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
            v[ty * SIDE + tx] = gather(tap, filters.column_step, c, count) * scale
        spread_filter(v, ty * SIDE, 1)
    for x in unroll(SIDE):
        spread_filter(v, x, SIDE)
        for y in unroll(SIDE):
            out.data[(y * SIDE + x) * out.point_step + place.at * out.columns + c] = v[y * SIDE + x]

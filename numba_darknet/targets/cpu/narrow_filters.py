"""Filters rounded to narrow numbers and packed in panels, with what takes their sums back."""

from dataclasses import replace

from numba_darknet.kernels.language import (
    Buffer,
    Floats,
    Lanes,
    Vec,
    device,
    divide,
    gather,
    maximum,
    registers,
    splat,
    unroll,
)
from numba_darknet.kernels.maths import ROUNDER
from numba_darknet.kernels.panels import Panels
from numba_darknet.kernels.passes import Elementwise, Filters, Product
from numba_darknet.kernels.records import Record
from numba_darknet.kernels.tensor import Extent, Pixel, ceil_div
from numba_darknet.targets.cpu.dots import Dot
from numba_darknet.targets.cpu.narrowing import (
    LEAST_RANGE,
    Narrowing,
    Rounding,
    mean_levels,
    narrow,
    unit_for,
)
from numba_darknet.targets.cpu.product import (
    Multiplication,
)
from numba_darknet.targets.cpu.words import dot, from_int32, interleave


class Columns(Record):
    """A column's total is its sum of narrow products times `units`, plus `offsets`."""

    units: Floats
    offsets: Floats


class NarrowMultiplication(Multiplication):
    """If it `rounds`, each item rounds its own pixels, into its scratch memory from `place` on."""

    rounding: Rounding
    columns: Columns
    place: int
    rounds: int


class NarrowPacking(Record):
    filters: Filters
    panels: Panels
    columns: Columns
    padding: Floats  # a narrow pixel of zeros
    factors: Floats
    means: Floats
    dot: Dot


def packed_narrow(
    work: Product, rounding: Rounding, size: int
) -> tuple[NarrowPacking, list[Elementwise]]:
    """Panels of `size` columns, and the work that fills them."""
    count, window, kind = ceil_div(work.over.c, size), work.window, rounding.dot
    sizes = count * window.taps * rounding.depth * size, rounding.step, count * size, count * size
    data, padding, units, offsets = (Floats(Buffer(floats, persistent=True)) for floats in sizes)
    panels = Panels(data, count, size, rounding.depth, window.size_y, window.size_x, 1)
    columns, means = Columns(units, offsets), mean_levels(work) if kind.calibrated else Floats()
    packing = NarrowPacking(work.filters, panels, columns, padding, rounding.factors, means, kind)
    places, effort = Extent(count, 1, 1, size), 40 * window.taps * work.source.c
    filling = [Elementwise(pack_narrow, packing, places, effort=effort)]
    if kind.calibrated:
        zeros = replace(rounding, source=Floats(Buffer(work.source.c, persistent=True)))
        filling.insert(0, Elementwise(narrow, Narrowing(zeros, padding), Extent(1, 1, 1, 1), True))
    return packing, filling


@device
def pack_narrow(a: NarrowPacking, place: Pixel, c: Lanes) -> None:
    """A place is a panel, and the lanes are columns of it."""
    filters, panels, kind = a.filters, a.panels, a.dot
    first, taps = place.at * panels.columns, panels.taps_y * panels.taps_x
    if first + c.first >= filters.columns:
        return
    largest = splat(0.0, c)
    for tap in range(taps if kind.scaled else 0):
        size = splat(0.0, c)
        for k in range(filters.depth):
            weight = _weight(a, first, c, tap, k)
            size = size + weight * weight if kind.dynamic else maximum(size, weight)
            size = size if kind.dynamic else maximum(size, -weight)
        largest = maximum(largest, size)
    unit = unit_for(largest) if kind.dynamic else maximum(LEAST_RANGE**1.5, largest) / kind.largest
    unit = unit if kind.scaled else splat(1.0, c)

    out, factor = panels.data + first * taps * panels.depth, 1 / unit
    of_zeros, lost, v = splat(0.0, c), splat(0.0, c), registers(c)
    for tap in range(taps):
        for lane in range(panels.depth):
            for k in unroll(kind.count):
                v[k] = _weight(a, first, c, tap, lane * kind.count + k) * factor
                if kind.scaled and not kind.dynamic:  # what rounding loses on average is put back
                    lost += (v[k] - ((v[k] + ROUNDER) - ROUNDER)) * a.means[lane * kind.count + k]
            out[c] = packed = interleave(kind.weight, v)
            of_zeros = dot(kind.instruction, of_zeros, a.padding[lane], packed)
            out += panels.columns
    unit *= filters.scale[first + c] if filters.scaled else 1.0
    a.columns.units[first + c] = unit
    a.columns.offsets[first + c] = (lost - from_int32(of_zeros)) * unit


@device
def _weight(a: NarrowPacking, first: int, c: Lanes, tap: int, k: int) -> Vec:
    """Calibrated weights take on the units of their channels."""
    filters, column, (ty, tx) = a.filters, first + c.first, divide(tap, a.panels.taps_x)
    at = column * filters.column_step + k * filters.depth_step
    at += ty * filters.tap_y_step + tx * filters.tap_x_step
    weight = gather(filters.data + at, filters.column_step, c, filters.columns - column)
    return weight / a.factors[k] if a.dot.scaled and not a.dot.dynamic else weight

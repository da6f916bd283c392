"""The CPU's implicit matrix product in 16 or 8 bits. Its items and tiles are those of `product`."""

from dataclasses import replace
from typing import cast

from numba_darknet.kernels.language import (
    Buffer,
    Floats,
    Lanes,
    Registers,
    Vec,
    Words,
    device,
    divide,
    gather,
    lanes,
    maximum,
    registers,
    splat,
    unroll,
)
from numba_darknet.kernels.maths import ROUNDER
from numba_darknet.kernels.panels import Panels
from numba_darknet.kernels.passes import Elementwise, Filters, Product, Source
from numba_darknet.kernels.records import Record
from numba_darknet.kernels.tensor import Extent, Pixel, ceil_div, padded
from numba_darknet.targets.base import ALIGNMENT, Launch, Scheduled
from numba_darknet.targets.cpu.dots import Dot
from numba_darknet.targets.cpu.lanewise import schedule_sweep
from numba_darknet.targets.cpu.machine import Machine
from numba_darknet.targets.cpu.narrowing import (
    LEAST_RANGE,
    Narrowing,
    Rounding,
    mean_levels,
    narrow,
    narrow_pixels,
    narrowed,
    unit_for,
)
from numba_darknet.targets.cpu.product import (
    Factors,
    Multiplication,
    add_outer_product,
    begin_item,
    product_launch,
    tile_for,
)
from numba_darknet.targets.cpu.taps import Reach
from numba_darknet.targets.cpu.tiles import finish_tile
from numba_darknet.targets.cpu.words import as_words, dot, from_int32, interleave


class Columns(Record):
    """A column's total is its sum of narrow products times `units`, plus `offsets`."""

    units: Floats
    offsets: Floats


class NarrowMultiplication(Multiplication):
    """With `place`, each item rounds its own pixels, to that place in its scratch memory."""

    rounding: Rounding
    columns: Columns
    place: int


class NarrowPacking(Record):
    filters: Filters
    panels: Panels
    columns: Columns
    padding: Floats  # a narrow pixel of zeros
    factors: Floats
    means: Floats
    dot: Dot


def schedule_narrow_product(work: Product, kind: Dot, machine: Machine, threads: int) -> Scheduled:
    def sweep(each: Elementwise) -> Launch:
        return replace(schedule_sweep(each, machine, threads), flops=0)

    tile, rounding = tile_for(work, machine, kind), Rounding.of(work, kind, machine)
    count, window = ceil_div(work.over.c, tile.columns), work.window
    floats = count * window.taps * rounding.depth * tile.columns
    data, padding, units, offsets = (
        Floats(Buffer(size, persistent=True))
        for size in (floats, rounding.step, count * tile.columns, count * tile.columns)
    )
    panels = Panels(data, count, tile.columns, rounding.depth, window.size_y, window.size_x, 1)
    columns = Columns(units, offsets)
    means = mean_levels(work) if kind.calibrated else Floats()
    packing = NarrowPacking(work.filters, panels, columns, padding, rounding.factors, means, kind)
    places, effort = Extent(count, 1, 1, tile.columns), 40 * window.taps * work.source.c
    prepare = [sweep(Elementwise(pack_narrow, packing, places, effort=effort))]
    if kind.calibrated:
        zeros = replace(rounding, source=Floats(Buffer(work.source.c, persistent=True)))
        one = Extent(1, 1, 1, 1)
        prepare.insert(0, sweep(Elementwise(narrow, Narrowing(zeros, padding), one, scalar=True)))

    tensor, narrowing = narrowed(rounding, work.source, work.locality is not None)
    reach = Reach(Source.of(tensor), window, work.over.extent, padding)
    launch = product_launch(work, reach, panels, tile, machine, threads)
    job = cast(Multiplication, launch.job)
    factors, place, before = job.factors, 0, []
    if reach.is_pointwise and factors.groups == 1:
        place = padded(launch.scratch, ALIGNMENT)
        launch.scratch = place + job.span.share * rounding.step
        nowhere = replace(reach, source=replace(reach.source, data=Floats()))
        factors = replace(factors, reach=nowhere)
    else:
        before = [sweep(narrowing)]
        rounding = replace(rounding, source=Floats())
        launch.locality = launch.locality and replace(launch.locality, source=tensor)
    launch.entry = multiply_narrow
    launch.job = NarrowMultiplication(
        job.span, job.finish, job.arguments, factors, job.channels, rounding, columns, place
    )
    return Scheduled([*before, launch], prepare)


@device
def multiply_narrow(job: NarrowMultiplication, item: int, scratch: Floats) -> None:
    a, table = job.factors, as_words(scratch)
    first, count, first_panel, end_panel = begin_item(a, job.span, item, table)
    tile, source, totals = a.tile, a.reach.source, registers(lanes(a.tile.width, 0))
    data = source.data + first * source.pixel_step if a.pointwise else source.data
    if job.place:
        data = scratch + job.place
        narrow_pixels(job.rounding, first, count, data)
    for panel in range(first_panel, end_panel):
        for start in range(0, count, tile.rows):
            x, entries = data, table + start
            if a.pointwise:
                x += start * source.pixel_step
                entries = table if start + tile.rows < count else entries
            _sum_tile(a, job.columns, panel, x, entries, job.span.share, totals)
            place = first + start, count - start, panel * tile.vectors * tile.lanes, job.channels
            finish_tile(job.finish, job.arguments, tile, totals, place)


@device
def _sum_tile(
    a: Factors,
    columns: Columns,
    panel: int,
    x: Floats,
    sources: Words,
    tap_step: int,
    totals: Registers,
) -> None:
    tile, panels, sums = a.tile, a.panels, registers(lanes(a.tile.width, 0))
    taps, size = panels.taps_y * panels.taps_x, tile.vectors * tile.lanes
    weights = panels.data + panel * taps * panels.depth * size
    for slot in unroll(tile.rows * tile.vectors):
        totals[slot] = sums[slot] = 0.0
    for _ in range(taps):
        for k in range(panels.depth):
            add_outer_product(tile, sums, x, sources, k, weights)
            weights += size
        if tile.dot.dynamic:  # each pixel has a unit of its own
            for slot in unroll(tile.rows * tile.vectors):
                unit = (x + sources[divide(slot, tile.vectors)[0]])[panels.depth]
                totals[slot], sums[slot] = totals[slot] + from_int32(sums[slot]) * unit, 0.0
        sources += tap_step
    for slot in unroll(tile.rows * tile.vectors):
        c = lanes(tile.width, panel * size + divide(slot, tile.vectors)[1] * tile.lanes)
        if tile.dot.dynamic:
            totals[slot] *= columns.units[c]
        elif tile.dot.scaled:
            totals[slot] = from_int32(sums[slot]) * columns.units[c] + columns.offsets[c]
        else:
            totals[slot] = sums[slot] * columns.units[c]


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
                if (
                    kind.scaled and not kind.dynamic
                ):  # bias correction: what rounding loses on average
                    lost += (v[k] - ((v[k] + ROUNDER) - ROUNDER)) * a.means[lane * kind.count + k]
            out[c] = packed = interleave(kind.weight, v)
            of_zeros = dot(kind.instruction, of_zeros, a.padding[lane], packed)
            out += panels.columns
    unit *= filters.scale[first + c] if filters.scaled else 1.0
    a.columns.units[first + c], a.columns.offsets[first + c] = (
        unit,
        (lost - from_int32(of_zeros)) * unit,
    )


@device
def _weight(a: NarrowPacking, first: int, c: Lanes, tap: int, k: int) -> Vec:
    """Calibrated weights take on the units of their channels."""
    filters, column, (ty, tx) = a.filters, first + c.first, divide(tap, a.panels.taps_x)
    at = column * filters.column_step + k * filters.depth_step
    at += ty * filters.tap_y_step + tx * filters.tap_x_step
    weight = gather(filters.data + at, filters.column_step, c, filters.columns - column)
    return weight / a.factors[k] if a.dot.scaled and not a.dot.dynamic else weight

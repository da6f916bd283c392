"""The CPU's implicit matrix product in 16 or 8 bits. Its items and tiles are those of `product`."""

from dataclasses import replace
from typing import cast

from numba_darknet.kernels.language import (
    Floats,
    Registers,
    Words,
    device,
    divide,
    lanes,
    registers,
    unroll,
)
from numba_darknet.kernels.passes import Elementwise, Product, Source
from numba_darknet.kernels.tensor import padded
from numba_darknet.targets.base import ALIGNMENT, Launch, Scheduled
from numba_darknet.targets.cpu import amx_product
from numba_darknet.targets.cpu.dots import Dot
from numba_darknet.targets.cpu.lanewise import schedule_sweep
from numba_darknet.targets.cpu.machine import Machine
from numba_darknet.targets.cpu.narrow_filters import Columns, NarrowMultiplication, packed_narrow
from numba_darknet.targets.cpu.narrowing import (
    Rounding,
    narrow_pixels,
    narrowed,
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
from numba_darknet.targets.cpu.tiles import Tile, finish_tile
from numba_darknet.targets.cpu.words import as_words, from_int32


def schedule_narrow_product(work: Product, kind: Dot, machine: Machine, threads: int) -> Scheduled:
    def sweep(each: Elementwise) -> Launch:
        return replace(schedule_sweep(each, machine, threads), flops=0)

    tile, rounding = tile_for(work, machine, kind), Rounding.of(work, kind, machine)
    if kind.matrix:
        block, width = amx_product.BLOCK, machine.width
        tile = Tile(block, block // width.lanes, width.lanes, width, kind)
    packing, filling = packed_narrow(work, rounding, tile.columns)
    tensor, narrowing = narrowed(rounding, work.source, work.locality is not None)
    reach = Reach(Source.of(tensor), work.window, work.over.extent, packing.padding)
    launch = product_launch(work, reach, packing.panels, tile, machine, threads)

    job = cast(Multiplication, launch.job)
    factors, place = job.factors, padded(launch.scratch, ALIGNMENT)
    if rounds := reach.is_pointwise and factors.groups == 1:
        nowhere = replace(reach, source=replace(reach.source, data=Floats()))
        factors = replace(factors, reach=nowhere)
        launch.scratch = place + job.span.share * rounding.step
    else:
        rounding = replace(rounding, source=Floats())
        launch.locality = launch.locality and replace(launch.locality, source=tensor)
    launch.entry = multiply_narrow
    if kind.matrix:
        factors, launch.entry = replace(factors, pointwise=rounds), amx_product.multiply_on_tiles
        launch.scratch = place + amx_product.LINES + job.span.share * packing.panels.rows
    own = rounding, packing.columns, place, rounds
    launch.job = NarrowMultiplication(
        job.span, job.finish, job.arguments, factors, job.channels, *own
    )
    launches: list[Launch] = [launch] if rounds else [sweep(narrowing), launch]
    return Scheduled(launches, [sweep(each) for each in filling])


@device
def multiply_narrow(job: NarrowMultiplication, item: int, scratch: Floats) -> None:
    a, table = job.factors, as_words(scratch)
    first, count, first_panel, end_panel = begin_item(a, job.span, item, table)
    tile, source, totals = a.tile, a.reach.source, registers(lanes(a.tile.width, 0))
    data = source.data + first * source.pixel_step if a.pointwise else source.data
    if job.rounds:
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

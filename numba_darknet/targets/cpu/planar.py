"""A network's first convolution and its weight gradient, which read a few planes of the picture.

So few channels do not repay a list of taps. The rows under one output row are copied into scratch
memory instead, between zeros, where every value lies a constant away from the tile's first.
"""

from dataclasses import replace

from numba_darknet.kernels.language import (
    Floats,
    Width,
    device,
    divide,
    lanes,
    minimum,
    registers,
    unroll,
)
from numba_darknet.kernels.panels import Panels, gradient_panels, packed_filters
from numba_darknet.kernels.passes import Body, FilterGradient, Filters, Product, Source, Window
from numba_darknet.kernels.records import Fixed, Record
from numba_darknet.kernels.tensor import Extent, Tensor, ceil_div, padded
from numba_darknet.targets.base import Launch, Scheduled
from numba_darknet.targets.cpu.lanewise import MOST_SLABS, items_for, schedule_sweep
from numba_darknet.targets.cpu.machine import Machine
from numba_darknet.targets.cpu.rows import RowLaunch, Span, share_of, slab_of, slabs_for
from numba_darknet.targets.cpu.tiles import Tile, choose_tile, finish_tile, paired

MOST_PLANES, LARGEST_SIZE = 4, 11
LEAST_SLAB_PIXELS = 512


class Lines(Record):
    """The copied rows, laid out [plane][tap row] and `line` floats apart."""

    source: Source
    window: Window
    over: Extent
    line: int
    size: Fixed
    stride: Fixed
    width: Width
    lanes: Fixed

    @classmethod
    def of(
        cls, source: Source, window: Window, over: Extent, columns: int, width: Width
    ) -> "Lines":
        """With room for `columns` output columns."""
        reach = max((columns - 1) * window.stride_x + window.size_x, window.pad_x + source.w)
        line, fixed = padded(reach, width.lanes), (window.size_x, window.stride_x)
        return cls(source, window, over.extent, line, *fixed, width, width.lanes)

    @property
    def floats(self) -> int:
        return self.source.c * self.window.size_y * self.line


class PlanarProduct(Record):
    span: Span
    finish: Body
    arguments: Record
    lines: Lines
    panels: Panels
    tile: Tile
    channels: int


class PlanarGradient(Record):
    """Registers hold the sums of `tap_rows` rows of taps at a time."""

    lines: Lines
    delta: Tensor
    panels: Panels
    tap_rows: Fixed
    channels: int


def suits(source: Source, window: Window, filters: Filters) -> bool:
    return (
        source.channel_step != 1
        and filters.group_depth == source.c <= MOST_PLANES
        and window.dilation_y == window.dilation_x == 1
        and window.stride_x <= window.size_x == window.size_y <= LARGEST_SIZE
    )


def schedule_planar_product(work: Product, machine: Machine, threads: int) -> Scheduled:
    over, channels = work.over, padded(work.over.c, machine.granule)
    tile = choose_tile(machine, work.filters, lambda rows, depth: padded(over.w, rows))
    tile = paired(tile, channels)
    panels, packing = packed_filters(work.filters, work.window, tile.columns)
    lines = Lines.of(work.source, work.window, over, padded(over.w, tile.rows), machine.width)
    rows = ceil_div(over.n * over.h, items_for(work.flops / 4 / machine.width.lanes, threads))
    span = Span(0, over.pixels, rows * over.w)
    job = PlanarProduct(span, work.finish, work.arguments, lines, panels, tile, channels)
    name = f"{work.finish.__name__} planar {tile.rows}x{tile.columns}"
    sizes = ceil_div(over.pixels, span.share), work.flops, lines.floats
    launch = RowLaunch(
        name, multiply_rows, job, *sizes, over=over, locality=work.locality, span=span
    )
    return Scheduled([launch], [schedule_sweep(packing, machine, threads)])


def schedule_planar_gradient(
    work: FilterGradient, machine: Machine, threads: int, split: bool
) -> list[Launch]:
    delta, size, width = work.delta, work.window.size_x, machine.width_for(work.delta.c)
    slabs = slabs_for(delta, min(MOST_SLABS, delta.pixels // LEAST_SLAB_PIXELS) if split else 1)
    panels, unpacking = gradient_panels(work.gradient, work.window, width.lanes, slabs)
    lines = Lines.of(work.source, work.window, delta, delta.w, width)
    tap_rows = size if size * size < machine.vector_registers - 2 else 1
    job = PlanarGradient(lines, delta, panels, tap_rows, padded(delta.c, machine.granule))
    launch = "filter_gradient planar", sum_rows, job, slabs, work.flops, lines.floats
    summing = RowLaunch(*launch, over=delta.extent, locality=work.locality, slabs=slabs)
    return [summing, replace(schedule_sweep(unpacking, machine, threads), can_wait=True)]


@device
def _clear(a: Lines, start: Floats, count: int) -> None:
    for i in range(0, count, a.lanes):
        start[lanes(a.width, i)] = 0.0


@device
def _copy_lines(a: Lines, row: int, out: Floats) -> None:
    """The zeros to the left and right are there already. The source has no room to read past."""
    source, window = a.source, a.window
    image, y = divide(row, a.over.h)
    for plane in range(source.c):
        for ty in range(a.size):
            top, line = y * window.stride_y - window.pad_y + ty, out + window.pad_x
            values = source.data + (image * source.image_step + plane * source.channel_step)
            values += top * source.w
            if not 0 <= top < source.h:
                _clear(a, out, a.line)
            elif source.w < a.lanes:
                for x in range(source.w):
                    line[x] = values[x]
            else:
                for x in range(0, source.w, a.lanes):
                    c = lanes(a.width, minimum(x, source.w - a.lanes))
                    line[c] = values[c]
            out += a.line


@device
def multiply_rows(job: PlanarProduct, item: int, scratch: Floats) -> None:
    a, tile, panels, over = job.lines, job.tile, job.panels, job.lines.over
    first, count = share_of(job.span, item)
    columns, totals = tile.vectors * tile.lanes, registers(lanes(tile.width, 0))
    _clear(a, scratch, a.source.c * a.size * a.line)
    for pixel in range(first, first + count, over.w):
        _copy_lines(a, divide(pixel, over.w)[0], scratch)
        for start in range(0, over.w, tile.rows):
            for panel in range(panels.count):
                for slot in unroll(tile.rows * tile.vectors):
                    totals[slot] = 0.0
                x = scratch + start * a.stride
                for plane in range(panels.depth):
                    weights = (
                        panels.data + (panel * a.size * a.size * panels.depth + plane) * columns
                    )
                    for _ in range(a.size):
                        for tx in range(a.size):
                            for row in unroll(tile.rows):
                                for vector in unroll(tile.vectors):
                                    weight = weights[lanes(tile.width, vector * tile.lanes)]
                                    totals[row * tile.vectors + vector] += (
                                        x[row * a.stride + tx] * weight
                                    )
                            weights += panels.depth * columns
                        x += a.line
                place = pixel + start, over.w - start, panel * columns, job.channels
                finish_tile(job.finish, job.arguments, tile, totals, place)


@device
def sum_rows(job: PlanarGradient, slab: int, scratch: Floats) -> None:
    a, panels, delta = job.lines, job.panels, job.delta
    first, end = slab_of(a.over, slab, panels.copies)
    _clear(a, scratch, a.source.c * a.size * a.line)
    for row in range(first, end):
        _copy_lines(a, row, scratch)
        for panel in range(panels.count):
            c, whole = lanes(a.width, panel * a.lanes, job.channels), lanes(a.width, 0)
            totals = registers(c)
            for plane in range(panels.depth):
                for top in range(0, a.size, job.tap_rows):
                    for tap in unroll(job.tap_rows * a.size):
                        totals[tap] = 0.0
                    x = scratch + (plane * a.size + top) * a.line
                    for pixel in range(row * delta.w, (row + 1) * delta.w):
                        value = delta[pixel, c]
                        for ty in unroll(job.tap_rows):
                            for tx in unroll(a.size):
                                totals[ty * a.size + tx] += (x + ty * a.line)[tx] * value
                        x += a.stride
                    place = ((slab * panels.count + panel) * a.size + top) * a.size * panels.depth
                    out = panels.data + (place + plane) * a.lanes
                    for tap in unroll(job.tap_rows * a.size):
                        out[whole] = totals[tap] + (out[whole] if row > first else 0.0)
                        out += panels.depth * a.lanes

"""Spreading each pixel over a block, and adding a block up. Each is the other's backward pass."""

from numba_darknet.kernels.language import Lanes, divide, splat
from numba_darknet.kernels.passes import Elementwise, Locality, kernel
from numba_darknet.kernels.records import Record
from numba_darknet.kernels.tensor import Deposit, Pixel, Tensor, deposit, pixel_at


class Blocks(Record):
    source: Tensor
    target: Deposit
    height: int
    width: int
    scale: float


def spread(source: Tensor, target: Deposit, height: int, width: int, scale: float) -> Elementwise:
    blocks = Blocks(source, target, height, width, scale)
    locality = Locality(target, source)
    return Elementwise(spread_over_block, blocks, target.extent, effort=2, locality=locality)


def add_up(source: Tensor, target: Deposit, height: int, width: int, scale: float) -> Elementwise:
    blocks = Blocks(source, target, height, width, scale)
    return Elementwise(add_up_block, blocks, target.extent, effort=height * width)


@kernel
def spread_over_block(a: Blocks, pixel: Pixel, c: Lanes) -> None:
    source, value = a.source, splat(0.0, c)
    y, _ = divide(pixel.y, a.height)
    x, _ = divide(pixel.x, a.width)
    if y < source.h and x < source.w:  # the last rows and columns may belong to no whole block
        value = source[pixel_at(source, pixel.image, y, x), c] * a.scale
    deposit(a.target, pixel.at, c, value)


@kernel
def add_up_block(a: Blocks, pixel: Pixel, c: Lanes) -> None:
    source, total = a.source, splat(0.0, c)
    corner = pixel_at(source, pixel.image, pixel.y * a.height, pixel.x * a.width)
    for y in range(a.height):
        row = splat(0.0, c)
        for x in range(a.width):
            row += source[corner + y * source.w + x, c]
        total += row
    deposit(a.target, pixel.at, c, total * a.scale)

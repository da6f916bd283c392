"""Passes that only move values: between tensors, and to and from Darknet's planar order."""

from numba_darknet.kernels.language import Floats, Lanes, gather, minimum, scatter
from numba_darknet.kernels.passes import Elementwise, Locality, kernel
from numba_darknet.kernels.records import Fixed, Record
from numba_darknet.kernels.tensor import Deposit, Extent, Pixel, Tensor, ceil_div, deposit

LINE, CLASHING_AREA = 16, 256  # floats


class Copy(Record):
    source: Tensor
    target: Deposit
    scale: float


class Clear(Record):
    target: Tensor


class Transposition(Record):
    tensor: Tensor
    planes: Floats


class Export(Transposition):
    run: Fixed


def as_deposit(tensor: Tensor, add: bool = False) -> Deposit:
    return Deposit(tensor.n, tensor.h, tensor.w, tensor.c, tensor.data, tensor.step, add)


def copy(source: Tensor, target: Deposit, scale: float = 1.0, scalar: bool = False) -> Elementwise:
    """`scalar` is for runs of channels that do not start and end on whole vectors."""
    arguments = Copy(source, target, scale)
    return Elementwise(copy_values, arguments, source.extent, scalar, locality=Locality(target))


def export(tensor: Tensor, planes: Floats) -> Elementwise:
    # Planes a power of two apart evict each other from caches, unless each line is filled at once.
    run = LINE if tensor.h * tensor.w % CLASHING_AREA == 0 else 1
    runs = Extent(tensor.n, tensor.h, ceil_div(tensor.w, run), tensor.c)
    arguments = Export(tensor, planes, run)
    return Elementwise(to_planes, arguments, runs, effort=8 * run, locality=Locality(None))


@kernel
def copy_values(a: Copy, pixel: Pixel, c: Lanes) -> None:
    deposit(a.target, pixel.at, c, a.source[pixel.at, c] * a.scale)


@kernel
def clear_values(a: Clear, pixel: Pixel, c: Lanes) -> None:
    a.target[pixel.at, c] = 0.0


@kernel
def from_planes(a: Transposition, pixel: Pixel, c: Lanes) -> None:
    x, area = a.tensor, a.tensor.h * a.tensor.w
    first = (pixel.image * x.c + c.first) * area + pixel.y * x.w + pixel.x
    x[pixel.at, c] = gather(a.planes + first, area, c, x.c - c.first)


@kernel
def to_planes(a: Export, run: Pixel, c: Lanes) -> None:
    x, area, left = a.tensor, a.tensor.h * a.tensor.w, run.x * a.run
    planes, start = a.planes + (run.image * x.c + c.first) * area, run.y * x.w + left
    for place in range(start, start + minimum(a.run, x.w - left)):
        scatter(planes + place, area, x[run.image * area + place, c], x.c - c.first)

"""Passes that only move values: between tensors, and to and from Darknet's planar order."""

from numba_darknet.kernels.language import Floats, Lanes, gather, scatter
from numba_darknet.kernels.passes import Elementwise, kernel
from numba_darknet.kernels.records import Record
from numba_darknet.kernels.tensor import Deposit, Pixel, Tensor, deposit


class Copy(Record):
    source: Tensor
    target: Deposit
    scale: float


class Clear(Record):
    target: Tensor


class Transposition(Record):
    tensor: Tensor
    planes: Floats


def as_deposit(tensor: Tensor, add: bool = False) -> Deposit:
    return Deposit(tensor.n, tensor.h, tensor.w, tensor.c, tensor.data, tensor.step, add)


def copy(source: Tensor, target: Deposit, scale: float = 1.0, scalar: bool = False) -> Elementwise:
    """`scalar` is for runs of channels that do not start and end on whole vectors."""
    return Elementwise(copy_values, Copy(source, target, scale), source.extent, scalar)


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
def to_planes(a: Transposition, pixel: Pixel, c: Lanes) -> None:
    x, area = a.tensor, a.tensor.h * a.tensor.w
    first = (pixel.image * x.c + c.first) * area + pixel.y * x.w + pixel.x
    scatter(a.planes + first, area, x[pixel.at, c], x.c - c.first)

"""The bytes that some work must move at least: each tensor and filter once."""

from collections.abc import Iterator

from numba_darknet.kernels.passes import FilterGradient, Product, Work
from numba_darknet.kernels.records import Record
from numba_darknet.kernels.tensor import Deposit, Tensor


def bytes_moved(work: Work) -> int:
    if isinstance(work, FilterGradient):
        weights = work.window.taps * work.gradient.group_depth * work.gradient.columns
        inputs = work.source.pixels * work.source.c + work.delta.pixels * work.delta.c
        return 4 * (inputs + 2 * weights)
    floats = sum({tensor.data: _floats(tensor) for tensor in _tensors(work.arguments)}.values())
    if isinstance(work, Product):
        floats += work.source.pixels * work.source.c
        floats += work.window.taps * work.filters.group_depth * work.filters.columns
    return 4 * floats


def _floats(tensor: Tensor) -> int:
    also_read = isinstance(tensor, Deposit) and tensor.add
    return tensor.pixels * tensor.c * (2 if also_read else 1)


def _tensors(record: Record) -> Iterator[Tensor]:
    for value in vars(record).values():
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, Record):
            yield from _tensors(value)

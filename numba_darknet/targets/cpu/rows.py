"""Launches that can be run for some rows alone. Rows are counted through the whole batch."""

from dataclasses import dataclass

from numba_darknet.kernels.language import device, divide, minimum
from numba_darknet.kernels.passes import Locality
from numba_darknet.kernels.records import Record
from numba_darknet.kernels.tensor import Extent
from numba_darknet.targets.base import Launch


class Span(Record):
    """The pixels from `first` to `end`, in shares. A chain finds it at the start of a job."""

    first: int
    end: int
    share: int


@dataclass(kw_only=True)
class RowLaunch(Launch):
    """`items_each` items do one share of its job's span, or one of its `slabs` of rows."""

    over: Extent
    locality: Locality | None
    span: Span | None = None
    slabs: int = 0
    items_each: int = 1
    filter_floats: int = 0  # what it reads whole, however few the rows


def slabs_for(over: Extent, wanted: int) -> int:
    """A power of two, so that the bands of a chain can be made of whole slabs of every sum."""
    return 1 << max(1, min(wanted, over.n * over.h)).bit_length() - 1


@device
def share_of(span: Span, index: int) -> tuple[int, int]:
    """Its first pixel, and how many there are."""
    first = span.first + index * span.share
    return first, minimum(span.share, span.end - first)


@device
def slab_of(over: Extent, index: int, slabs: int) -> tuple[int, int]:
    """Its first row, and the one after its last."""
    share, rest = divide(over.n * over.h, slabs)
    first, end = divide(index * rest, slabs)[0], divide((index + 1) * rest, slabs)[0]
    return index * share + first, (index + 1) * share + end

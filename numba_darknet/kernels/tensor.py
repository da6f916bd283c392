"""Feature maps as kernels see them: channels last, with a pixel step of their own.

A pixel's channels are padded to the target's granule, so that whole vectors can be read and
written. The padding may hold anything, NaN included: no pass lets it reach a real channel.
"""

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple, Self

from numba_darknet.kernels.language import Floats, Lanes, Vec, device, divide
from numba_darknet.kernels.records import Record


class Pixel(NamedTuple):
    """A position in a batch of maps. `at` counts pixels from the batch's first."""

    at: int
    image: int
    y: int
    x: int


class Extent(Record):
    """A batch of `n` maps, each `h` x `w` x `c`."""

    n: int
    h: int
    w: int
    c: int

    @property
    def pixels(self) -> int:
        return self.n * self.h * self.w

    @property
    def extent(self) -> "Extent":
        return Extent(self.n, self.h, self.w, self.c)

    def with_channels(self, c: int) -> "Extent":
        return Extent(self.n, self.h, self.w, c)


class Tensor(Extent):
    """In a kernel, `tensor[pixel, channel]` is `data[pixel * step + channel]`."""

    data: Floats
    step: int

    def channels(self, first: int, count: int) -> Self:
        return replace(self, data=self.data + first, c=count)

    if TYPE_CHECKING:

        def __getitem__(self, index: tuple[int, int | Lanes]) -> Vec: ...
        def __setitem__(self, index: tuple[int, int | Lanes], value: Vec | float) -> None: ...


class Deposit(Tensor):
    """A delta that is being written. Its first writer overwrites it; with `add`, later ones add."""

    add: int


ABSENT = Tensor(0, 0, 0, 0, Floats(), 0)


def padded(count: int, granule: int) -> int:
    return ceil_div(count, granule) * granule


def ceil_div(count: int, divisor: int) -> int:
    return -(-count // divisor)


@device
def deposit(delta: Deposit, pixel: int, c: Lanes, value: Vec) -> None:
    if delta.add:
        value += delta[pixel, c]
    delta[pixel, c] = value


@device
def locate(over: Extent, at: int) -> Pixel:
    row, x = divide(at, over.w)
    image, y = divide(row, over.h)
    return Pixel(at, image, y, x)


@device
def following(over: Extent, pixel: Pixel) -> Pixel:
    """The next pixel, without `locate`'s divisions."""
    if pixel.x + 1 < over.w:
        return Pixel(pixel.at + 1, pixel.image, pixel.y, pixel.x + 1)
    if pixel.y + 1 < over.h:
        return Pixel(pixel.at + 1, pixel.image, pixel.y + 1, pixel.x - pixel.x)
    return Pixel(pixel.at + 1, pixel.image + 1, pixel.y - pixel.y, pixel.x - pixel.x)


@device
def pixel_at(tensor: Extent, image: int, y: int, x: int) -> int:
    return (image * tensor.h + y) * tensor.w + x

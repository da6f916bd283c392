"""Lists where each tap of some pixels starts in the source, with padding pointing at zeros.

With such a list, tiles run across row ends and images, and inner loops know nothing of borders.
"""

from numba_darknet.kernels.language import Buffer, Floats, Words, device, divide, minimum
from numba_darknet.kernels.passes import Source, Window
from numba_darknet.kernels.records import Record
from numba_darknet.kernels.tensor import Extent, locate
from numba_darknet.targets.cpu.words import distance


class Reach(Record):
    """The positions `over` which a window moves on a source. `zeros` is a pixel of padding."""

    source: Source
    window: Window
    over: Extent
    zeros: Floats

    @classmethod
    def of(cls, source: Source, window: Window, over: Extent) -> "Reach":
        zeros = Floats(Buffer(source.c * source.channel_step, persistent=True))
        return cls(source, window, over.extent, zeros)

    @property
    def is_pointwise(self) -> bool:
        """Whether output pixel i sees just the channels from `i * source.pixel_step` on."""
        source, over = self.source, self.over
        same_size = (source.h, source.w) == (over.h, over.w)
        dense = source.image_step == source.h * source.w * source.pixel_step
        return self.window.is_point and same_size and dense and source.channel_step == 1


@device
def list_tap(reach: Reach, tap: int, first: int, count: int, entries: Words) -> None:
    """The offsets from the source's start of one tap, for `count` pixels from `first` on."""
    source, window = reach.source, reach.window
    ty, tx = divide(tap, window.size_x)
    outside, step = distance(source.data, reach.zeros), window.stride_x * source.pixel_step
    _, image, row, column = locate(reach.over, first)
    while count > 0:
        run = minimum(count, reach.over.w - column)
        y = row * window.stride_y - window.pad_y + ty * window.dilation_y
        x = column * window.stride_x - window.pad_x + tx * window.dilation_x
        width = source.w if 0 <= y < source.h else 0
        low, high = 0, run
        while high > 0 and x + (high - 1) * window.stride_x >= width:
            high -= 1
            entries[high] = outside
        while low < high and x + low * window.stride_x < 0:
            entries[low] = outside
            low += 1
        offset = image * source.image_step + (y * source.w + x) * source.pixel_step + low * step
        for i in range(low, high):
            entries[i] = offset
            offset += step
        entries, count, row, column = entries + run, count - run, row + 1, 0
        if row == reach.over.h:
            image, row = image + 1, 0

"""Gives every buffer that a plan's launches name a place on the target."""

from bisect import insort
from collections.abc import Iterable, Sequence
from typing import Any

from numpy.typing import NDArray

from numba_darknet.errors import Place
from numba_darknet.kernels.language import Buffer, Pointer
from numba_darknet.kernels.tensor import padded
from numba_darknet.plan.buffers import buffers_of
from numba_darknet.targets.base import ALIGNMENT, Block, Launch, Program, Target

Offsets = dict[Buffer, int]


def footprint(buffer: Buffer) -> int:
    return padded(buffer.floats, ALIGNMENT) + ALIGNMENT


def pack_by_lifetime(uses: Sequence[Sequence[Buffer]]) -> Offsets:
    """Offsets at which buffers share memory unless they are alive at once.

    Each takes the lowest gap that fits, which is also the memory most likely to be in a cache.
    """
    last_use = {buffer: time for time, buffers in enumerate(uses) for buffer in buffers}
    offsets: Offsets = {}
    alive: list[tuple[int, int, int]] = []  # start, end, last use
    for time, buffers in enumerate(uses):
        alive = [span for span in alive if span[2] >= time]
        for buffer in buffers:
            if buffer not in offsets:
                start, size = 0, footprint(buffer)
                for other_start, other_end, _ in alive:
                    if start + size <= other_start:
                        break
                    start = other_end
                offsets[buffer] = start
                insort(alive, (start, start + size, last_use[buffer]))
    return offsets


def pack_side_by_side(buffers: Iterable[Buffer]) -> Offsets:
    offsets, end = {}, 0
    for buffer in dict.fromkeys(buffers):
        offsets[buffer], end = end, end + footprint(buffer)
    return offsets


class Memory:
    """Three blocks: persistent buffers, transient ones, and those that only `setup` needs."""

    def __init__(
        self,
        target: Target,
        setup: Sequence[Launch],
        repeated: Sequence[Launch],
        exchanged: Iterable[Pointer],
        shortage: tuple[Place, str],
    ) -> None:
        """The host reads or writes `exchanged`. `shortage` is whom to blame for it, and the fix."""
        self._target = target
        uses = [buffers_of(launch) for launch in repeated]
        kept = [pointer.memory for pointer in exchanged if isinstance(pointer.memory, Buffer)]
        kept += [buffer for buffers in uses for buffer in buffers if buffer.persistent]
        lasting = pack_side_by_side(kept)
        arena = pack_by_lifetime([[b for b in buffers if not b.persistent] for buffers in uses])
        staged = [buffer for launch in setup for buffer in buffers_of(launch)]
        staging = pack_side_by_side(buffer for buffer in staged if buffer not in lasting)

        layouts = lasting, arena, staging
        sizes = [max((at + footprint(b) for b, at in part.items()), default=0) for part in layouts]
        self._places: dict[Buffer, tuple[Block, int]] = {}
        try:
            target.reserve(sum(sizes))
            for layout, size in zip(layouts, sizes, strict=True):
                block = target.allocate(size)
                self._places |= {buffer: (block, offset) for buffer, offset in layout.items()}
        except MemoryError:
            place, fix = shortage
            cause = f"the network needs {4 * sum(sizes) / 2**30:,.1f} GB, more than is free."
            raise place.error(cause, fix) from None

        for buffer, (block, offset) in self._places.items():
            if buffer.initial is not None:
                block.write(offset, buffer.initial)
        target.compile([*setup, *repeated])
        self.program(setup).run()
        for buffer in staging:
            del self._places[buffer]

    def program(self, launches: Sequence[Launch]) -> Program:
        """Valid as long as this object lives."""
        return self._target.program(launches, self._address)

    def write(self, pointer: Pointer, values: NDArray[Any]) -> None:
        block, offset = self._place(pointer)
        block.write(offset, values)

    def read(self, pointer: Pointer, out: NDArray[Any]) -> None:
        block, offset = self._place(pointer)
        block.read(offset, out)

    def _place(self, pointer: Pointer) -> tuple[Block, int]:
        assert isinstance(pointer.memory, Buffer)
        block, offset = self._places[pointer.memory]
        return block, offset + pointer.offset

    def _address(self, buffer: Buffer) -> int:
        block, offset = self._places[buffer]
        return block.address + 4 * offset

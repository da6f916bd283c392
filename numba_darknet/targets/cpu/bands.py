"""Runs a chain: an item is one band, for which it calls each launch's own kernel in turn."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from numba_darknet.kernels.language import Buffer, Floats, Words, device
from numba_darknet.kernels.passes import Locality
from numba_darknet.kernels.records import Record, layout_of, words_into
from numba_darknet.kernels.tensor import padded
from numba_darknet.targets.base import ALIGNMENT
from numba_darknet.targets.cache import Variant
from numba_darknet.targets.cpu.chains import Chain
from numba_darknet.targets.cpu.rows import RowLaunch
from numba_darknet.targets.cpu.words import as_floats, as_words, call, distance, ticks, words_at

# A stage's words, followed by a pair for each pointer into a private tensor: which word, and which.
FUNCTION, JOB, JOB_WORDS, HAS_SPAN, POINTERS, STAGE_WORDS = range(6)
# A band's words for each stage. Before them stands the byte offset of each private tensor's row 0.
FIRST, END, FIRST_ITEM, END_ITEM, TICKS, TURN_WORDS = range(6)
# Addresses that differ by whole pages seem the same to a load that follows a store.
PAGE, STAGGER = 1024, 21 * ALIGNMENT

Rows = tuple[NDArray[np.int64], NDArray[np.int64]]  # each band's first, and the one after its last


class Banding(Record):
    """Scratch memory holds a copy of the job, the kernel's own, and then the private tensors."""

    stages: Words
    bands: Words
    length: int
    tensors: int
    kernel_scratch: int


class BandTables:
    """`jobs` are the launches' words, in which each private tensor's buffer lies at address 0."""

    def __init__(
        self,
        chain: Chain,
        launches: Sequence[RowLaunch],
        functions: Sequence[int],
        jobs: Sequence[NDArray[np.int64]],
    ) -> None:
        count, (done, held) = len(chain.private), rows_of(chain, launches)
        table = np.zeros((chain.bands, count + chain.length * TURN_WORDS), np.int64)
        kernel_scratch = padded(2 * max(map(len, jobs)), ALIGNMENT)
        end = kernel_scratch + max(launch.scratch for launch in launches)
        for index, (buffer, tensor) in enumerate(chain.private.items()):
            (first, last), line = held[buffer], tensor.w * tensor.step
            start = padded(end, PAGE) + (index + 1) * STAGGER % PAGE
            table[:, index] = 4 * (start - first * line)
            end = start + int((last - first).max()) * line + ALIGNMENT
        self.scratch = end

        self._turns = table[:, count:].reshape(chain.bands, chain.length, TURN_WORDS)
        stages, numbers = [], np.arange(chain.bands)
        for index, (launch, job) in enumerate(zip(launches, jobs, strict=True)):
            pointers = [
                (word, number)
                for number, buffer in enumerate(chain.private)
                for word in words_into(launch.job, buffer)
            ]
            stages += [functions[index], job.ctypes.data, len(job), not launch.slabs, len(pointers)]
            stages += [word for pair in pointers for word in pair]
            turn = self._turns[:, index]
            if launch.span:
                turn[:, FIRST], turn[:, END] = (rows * launch.over.w for rows in done[index])
                shares = -((turn[:, FIRST] - turn[:, END]) // launch.span.share)
                turn[:, END_ITEM] = shares * launch.items_each
            else:
                items = launch.slabs // chain.bands * launch.items_each
                turn[:, FIRST_ITEM], turn[:, END_ITEM] = numbers * items, (numbers + 1) * items
        words = Words(np.array(stages, np.int64))
        self.job = Banding(words, Words(table), chain.length, count, kernel_scratch)

    def shares(self) -> NDArray[np.float64]:
        """Each launch's part of the time that the last run took."""
        taken = np.maximum(self._turns[:, :, TICKS].sum(axis=0), 1)
        return np.asarray(taken / taken.sum())


def rows_of(chain: Chain, launches: Sequence[RowLaunch]) -> tuple[list[Rows], dict[Buffer, Rows]]:
    """The rows that each launch does, and those that each private tensor holds."""
    done: list[Rows] = []
    held: dict[Buffer, Rows] = {}
    for launch in reversed(launches):
        assert launch.locality is not None
        writes, source = launch.locality.writes, launch.locality.source
        borders = np.arange(chain.bands + 1) * (launch.over.n * launch.over.h) // chain.bands
        rows = borders[:-1], borders[1:]
        if writes and isinstance(writes.data.memory, Buffer):
            rows = held.get(writes.data.memory, rows)
        done.append(rows)
        for buffer in chain.private.keys() & launch.buffers:
            touched = [held[buffer]] if buffer in held else []
            if source and source.data.memory is buffer:
                touched.append(_rows_read(launch.locality, launch.over.h, source.h, rows))
            if chain.private[buffer].h == launch.over.h:
                touched.append(rows)
            firsts, ends = zip(*touched, strict=True)
            held[buffer] = np.minimum.reduce(firsts), np.maximum.reduce(ends)
    return done[::-1], held


def _rows_read(locality: Locality, height: int, source_height: int, rows: Rows) -> Rows:
    (first_image, top), (last_image, bottom) = divmod(rows[0], height), divmod(rows[1] - 1, height)
    first, end = first_image * source_height, (last_image + 1) * source_height
    if w := locality.window:
        below = source_height - (bottom * w.stride_y - w.pad_y + w.height)
        first += np.minimum(np.maximum(top * w.stride_y - w.pad_y, 0), source_height)
        end -= np.minimum(np.maximum(below, 0), source_height)
    return first, np.maximum(first, end)


@device
def run_band(job: Banding, band: int, scratch: Floats) -> None:
    offsets = job.bands + band * (job.tensors + job.length * TURN_WORDS)
    stage, turn, words = job.stages, offsets + job.tensors, as_words(scratch)
    address, before = 4 * distance(as_floats(words_at(0)), scratch), ticks()
    for _ in range(job.length):
        original, pointers = words_at(stage[JOB]), stage + STAGE_WORDS
        for index in range(stage[JOB_WORDS]):
            words[index] = original[index]
        if stage[HAS_SPAN]:
            words[FIRST], words[END] = turn[FIRST], turn[END]
        for index in range(stage[POINTERS]):
            words[pointers[2 * index]] += address + offsets[pointers[2 * index + 1]]
        for item in range(turn[FIRST_ITEM], turn[END_ITEM]):
            call(stage[FUNCTION], address, item, scratch + job.kernel_scratch)
        now = ticks()
        turn[TICKS], before = now - before, now
        stage, turn = pointers + 2 * stage[POINTERS], turn + TURN_WORDS


RUN_BAND = Variant(run_band, layout_of(Banding(Words(), Words(), 0, 0, 0)))

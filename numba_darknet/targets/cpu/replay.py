"""The native loop in which threads walk a program's table of launches.

Each thread has a range of a launch's items, the same share of every launch, so that what it wrote
for one layer is in its cache for the next. When its range is done it takes from the others'. So a
thread that comes late, or never, holds nobody up.
"""

from numba_darknet.kernels.language import Floats, Words, device, divide
from numba_darknet.kernels.records import Record
from numba_darknet.targets.cpu.words import (
    as_floats,
    call,
    fetch_add,
    flush_denormals,
    pause,
    peek,
    restore_float_mode,
    ticks,
    words_at,
)

LINE = 16  # words; counters stand this far apart, since processors fetch cache lines in pairs
# A table is a header line, then for each launch: a line that describes it, one that counts the
# items done, and one for each thread that counts the items claimed from its range.
LAUNCHES, SCRATCH, SCRATCH_STEP, CLOCK = range(4)
FUNCTION, JOB, ITEMS = range(3)
# The words through which a pool's threads meet.
GENERATION, TABLE, GATE, CONTROL_WORDS = 0, 1, LINE, 2 * LINE
OPEN = 1 << 32  # in GATE, whose low bits count the workers that are inside
PAUSES_BEFORE_YIELDING = 256
IDLE_WAITS = PAUSES_BEFORE_YIELDING + 2000


class Crew(Record):
    """`yield_core` is the address of the system's call that lets another thread run."""

    control: Words
    threads: int
    yield_core: int


@device
def take_part(crew: Crew, table_or_thread: int, scratch: Floats) -> None:
    """With a table's address, runs it; with minus a thread's number, helps until it is idle."""
    mode = flush_denormals()
    if table_or_thread > 0:
        _lead(crew, table_or_thread)
    else:
        _serve(crew, -table_or_thread)
    restore_float_mode(mode)


@device
def _lead(crew: Crew, address: int) -> None:
    control, table = crew.control, words_at(address)
    for index in range(table[LAUNCHES]):
        launch = table + LINE * (1 + index * (2 + crew.threads))
        for line in range(1, 2 + crew.threads):
            launch[LINE * line] = 0
    control[TABLE] = address
    fetch_add(control + GATE, OPEN)
    fetch_add(control + GENERATION, 1)
    _replay(crew, table, 0)
    # The counters may be reset, or the table freed, only when the last worker has left it.
    fetch_add(control + GATE, -OPEN)
    waits = 0
    while peek(control + GATE) != 0:
        waits = _wait(crew, waits)


@device
def _serve(crew: Crew, thread: int) -> None:
    control, seen, waits = crew.control, -1, 0
    while waits < IDLE_WAITS:
        generation = peek(control + GENERATION)
        if generation == seen:
            waits = _wait(crew, waits)
        else:
            if fetch_add(control + GATE, 1) >= OPEN:
                _replay(crew, words_at(peek(control + TABLE)), thread)
            fetch_add(control + GATE, -1)
            seen, waits = generation, 0


@device
def _replay(crew: Crew, table: Words, thread: int) -> None:
    scratch = as_floats(words_at(table[SCRATCH])) + thread * table[SCRATCH_STEP]
    clock, timing = words_at(table[CLOCK]), thread == 0 and table[CLOCK] != 0
    if timing:
        clock[0] = ticks()
    for index in range(table[LAUNCHES]):
        launch = table + LINE * (1 + index * (2 + crew.threads))
        items, owner, done = launch[ITEMS], thread, 0
        for _ in range(crew.threads):
            # Rounding up gives a single item to the leader, who is always there.
            first, _rest = divide(owner * items + crew.threads - 1, crew.threads)
            end, _rest = divide((owner + 1) * items + crew.threads - 1, crew.threads)
            claimed = launch + LINE * (2 + owner)
            while first + peek(claimed) < end:
                item = first + fetch_add(claimed, 1)
                if item < end:
                    call(launch[FUNCTION], launch[JOB], item, scratch)
                    done += 1
            owner = owner + 1 if owner + 1 < crew.threads else 0
        if done:
            fetch_add(launch + LINE, done)
        waits = 0
        while peek(launch + LINE) < items:
            waits = _wait(crew, waits)
        if timing:
            clock[index + 1] = ticks()


@device
def _wait(crew: Crew, waits: int) -> int:
    """Spins at first. Later it gives the core away, perhaps to the thread that is waited for."""
    if waits < PAUSES_BEFORE_YIELDING:
        pause()
    else:
        call(crew.yield_core, 0, 0, as_floats(crew.control))
    return waits + 1

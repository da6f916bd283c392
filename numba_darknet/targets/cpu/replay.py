"""The native loop in which threads walk a program's table of launches.

Each thread has a range of a launch's items, the same share of every launch, so that what it wrote
for one layer is in its cache for the next. When its range is done it takes from the others'. So a
thread that comes late, or never, holds nobody up.

The cache lines that change hands in a launch grow in number with the threads, not with their
square. A bit for each range says that it is drained, so a thread looks only at ranges with work
left, and waiting threads watch a word that changes once for each launch.

Every hand-over is a `fetch_add`, which releases and acquires, and a `peek` or another `fetch_add`
of the same word. A launch's results pass through its DONE word to the thread that ends the launch,
and through the table's FINISHED word to all others. A table passes to the workers, and back,
through the GATE.
"""

from numba_darknet.kernels.language import Floats, Words, device, divide, minimum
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
# A table starts with a line that describes it, and one that counts the items of finished launches.
LAUNCHES, SCRATCH, SCRATCH_STEP, CLOCK, PARITY = range(5)
FINISHED, HEADER_WORDS = LINE, 2 * LINE
# A launch has a line that describes it; then the count of items done, and the bits of the drained
# ranges; then a line for each range, which counts the items claimed from it. Runs alternate between
# that line's first two words and clear the other, so the leader need not visit every thread's line.
FUNCTION, JOB, ITEMS = range(3)
DONE, DRAINED, CLAIMED = LINE, LINE + 1, 3 * LINE
# The words through which a pool's threads meet. A line for each thread follows, with its alarm.
GENERATION, TABLE, GATE, ALARMS = 0, 1, LINE, 2 * LINE
RINGS, LOCK = range(2)
OPEN = 1 << 32  # in GATE, whose low bits count the workers that are inside
FAN_OUT = 8  # each thread wakes this many others
FEW_WATCHERS = 4  # so few threads watch DONE itself, which saves them a hand-over
PAUSES_BEFORE_YIELDING = 256
IDLE_WAITS = PAUSES_BEFORE_YIELDING + 2000


class Crew(Record):
    """The last three are addresses of C functions, which need no GIL.

    `yield_core` lets another thread run. `acquire` and `release` take an alarm's lock.
    """

    control: Words
    threads: int
    yield_core: int
    acquire: int
    release: int


@device
def take_part(crew: Crew, table_or_thread: int, scratch: Floats) -> None:
    """With a table's address, runs it; with minus a thread's number, serves for ever."""
    mode = flush_denormals()
    if table_or_thread > 0:
        _lead(crew, table_or_thread)
    while table_or_thread < 0:
        _sleep(crew, -table_or_thread)
        _serve(crew, -table_or_thread)
    restore_float_mode(mode)


@device
def _lead(crew: Crew, address: int) -> None:
    control, table = crew.control, words_at(address)
    table[FINISHED], table[PARITY] = 0, 1 - table[PARITY]
    for index in range(table[LAUNCHES]):
        launch = _launch(crew, table, index)
        for word in range(DONE, DRAINED + 1 + (crew.threads >> 6)):
            launch[word] = 0
    control[TABLE] = address
    fetch_add(control + GATE, OPEN)
    fetch_add(control + GENERATION, 1)
    _wake_others(crew, 0)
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
                _wake_others(crew, thread)
                _replay(crew, words_at(peek(control + TABLE)), thread)
            fetch_add(control + GATE, -1)
            seen, waits = generation, 0


@device
def _wake_others(crew: Crew, thread: int) -> None:
    """Rings whether or not they sleep, since one may be just about to."""
    for other in range(FAN_OUT * thread + 1, minimum(FAN_OUT * (thread + 1) + 1, crew.threads)):
        alarm = crew.control + (ALARMS + LINE * other)
        if fetch_add(alarm + RINGS, 1) == 0:
            call(crew.release, alarm[LOCK], 0, as_floats(alarm))


@device
def _sleep(crew: Crew, thread: int) -> None:
    """Returns once the alarm has rung, with its count back at 0: the next ring releases again."""
    alarm = crew.control + (ALARMS + LINE * thread)
    call(crew.acquire, alarm[LOCK], 1, as_floats(alarm))
    rings = 1
    while rings:
        rings = fetch_add(alarm + RINGS, -rings) - rings


@device
def _launch(crew: Crew, table: Words, index: int) -> Words:
    return table + (HEADER_WORDS + index * (CLAIMED + LINE * crew.threads))


@device
def _replay(crew: Crew, table: Words, thread: int) -> None:
    scratch = as_floats(words_at(table[SCRATCH])) + thread * table[SCRATCH_STEP]
    clock, timing = words_at(table[CLOCK]), thread == 0 and table[CLOCK] != 0
    if timing:
        clock[0] = ticks()
    so_far = 0
    for index in range(table[LAUNCHES]):
        launch = _launch(crew, table, index)
        items = launch[ITEMS]
        ranges = minimum(items, crew.threads)
        at, _rest = divide(thread * ranges, crew.threads)
        done, drained = 0, 0
        for _ in range(ranges):
            looked = (drained >> (at & 63)) & 1 == 0
            if looked:
                done += _drain(launch, at, ranges, table[PARITY], scratch)
            at = at + 1 if at + 1 < ranges else 0
            if looked or at & 63 == 0:
                drained = peek(launch + (DRAINED + (at >> 6)))
        ends_it = done > 0 and fetch_add(launch + DONE, done) + done == items
        so_far += items
        if crew.threads <= FEW_WATCHERS:
            _wait_until(crew, launch + DONE, items)
        elif ends_it:
            fetch_add(table + FINISHED, items)
        else:
            _wait_until(crew, table + FINISHED, so_far)
        if timing:
            clock[index + 1] = ticks()


@device
def _drain(launch: Words, at: int, ranges: int, parity: int, scratch: Floats) -> int:
    """Runs items of one range until all are claimed, and returns how many it ran."""
    first, _rest = divide(at * launch[ITEMS] + ranges - 1, ranges)
    end, _rest = divide((at + 1) * launch[ITEMS] + ranges - 1, ranges)
    line, done = launch + (CLAIMED + LINE * at), 0
    while first + peek(line + parity) < end:
        item = first + fetch_add(line + parity, 1)
        if item == end - 1:
            line[1 - parity] = 0
            fetch_add(launch + (DRAINED + (at >> 6)), 1 << (at & 63))
        if item < end:
            call(launch[FUNCTION], launch[JOB], item, scratch)
            done += 1
    return done


@device
def _wait_until(crew: Crew, counter: Words, goal: int) -> None:
    waits = 0
    while peek(counter) < goal:
        waits = _wait(crew, waits)


@device
def _wait(crew: Crew, waits: int) -> int:
    """Spins at first. Later it gives the core away, perhaps to the thread that is waited for."""
    if waits < PAUSES_BEFORE_YIELDING:
        pause()
    else:
        call(crew.yield_core, 0, 0, as_floats(crew.control))
    return waits + 1

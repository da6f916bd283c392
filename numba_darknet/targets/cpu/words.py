"""Words of the kernel language that only the CPU has. `word_code.py` holds their code."""

from numba_darknet.kernels.language import Floats, Lanes, Registers, Vec, Words, compiled_only


def fetch_add(counter: Words, amount: int) -> int:
    """Adds atomically, and returns the value before."""
    compiled_only()


def peek(counter: Words) -> int:
    """Reads a value that other threads change, and with it all that they wrote before."""
    compiled_only()


def pause() -> None:
    """Tells the core that this thread is only waiting."""
    compiled_only()


def call(function: int, words: int, item: int, scratch: Floats) -> None:
    """Calls the machine code at address `function`."""
    compiled_only()


def words_at(address: int) -> Words:
    compiled_only()


def as_words(memory: Floats) -> Words:
    compiled_only()


def as_floats(memory: Words) -> Floats:
    compiled_only()


def distance(start: Floats, end: Floats) -> int:
    """The index of `end` as seen from `start`."""
    compiled_only()


def prefetch(address: Floats) -> None:
    """Starts to bring a line into the cache. Any address is safe."""
    compiled_only()


def sum_of_lanes(x: Vec) -> Vec:
    compiled_only()


def larger_square(a: Vec, b: Vec) -> Vec:
    """The larger of two numbers that are not negative. A NaN in either survives."""
    compiled_only()


def gather_four(source: Floats, step: int, like: Lanes, count: int) -> tuple[Vec, Vec, Vec, Vec]:
    """`gather` at `source` and the three floats after it, in a quarter of the loads."""
    compiled_only()


def flush_denormals() -> int:
    """Treats denormals, which are very slow, as zero in this thread. Returns the mode before."""
    compiled_only()


def restore_float_mode(mode: int) -> None:
    compiled_only()


def ticks() -> int:
    """A steady clock of unknown rate."""
    compiled_only()


# A dot instruction works on narrow numbers, two or four of which fill a lane. Kernels carry such
# lanes, and the int32 sums of the integer instructions, as the bits of a `Vec`.


def dot(instruction: str, totals: Vec, source: Vec, weights: Vec) -> Vec:
    """Adds to each lane of `totals` the products of the numbers in that lane of the other two."""
    compiled_only()


def from_int32(totals: Vec) -> Vec:
    compiled_only()


def store_narrow(number: str, target: Floats, indices: Lanes, value: Vec) -> None:
    """Rounds to that kind of number, and stores side by side. Integers must fit."""
    compiled_only()


def interleave(number: str, values: Registers) -> Vec:
    """Rounds the first two or four registers likewise, and puts their lanes i into lane i."""
    compiled_only()


# AMX has eight tiles of 16 rows of 16 lanes. A modelled instruction keeps them at `model`.


def configure_tiles(instruction: str) -> None:
    compiled_only()


def release_tiles(instruction: str) -> None:
    compiled_only()


def load_tile(instruction: str, model: Floats, tile: int, source: Floats, step: int) -> None:
    """The rows lie `step` apart."""
    compiled_only()


def store_tile(instruction: str, model: Floats, tile: int, target: Floats, step: int) -> None:
    compiled_only()


def multiply_tiles(instruction: str, model: Floats, tile: int) -> None:
    """Adds to one of the tiles 0 to 3 the product of tiles `4 + tile // 2` and `6 + tile % 2`."""
    compiled_only()

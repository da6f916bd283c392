"""Words of the kernel language that only CUDA has. `instructions.py` holds their code.

A launch's items are blocks of `THREADS` threads, and its scratch is a block's shared memory.
"""

from typing import TYPE_CHECKING

from numba_darknet.kernels.language import Vec, compiled_only

THREADS = 128
WARP = 32
# The floats that a thread moves with one instruction.
QUAD = 4
# Each cubin is a module of its own, so all kernels can have one name.
SYMBOL = "numba_darknet_kernel"


class Integers:
    """A few integers. They stay in registers if `unroll` makes every index."""

    if TYPE_CHECKING:

        def __getitem__(self, index: int) -> int: ...
        def __setitem__(self, index: int, value: int) -> None: ...


def integers() -> Integers:
    compiled_only()


def within(index: int, count: int) -> bool:
    """`0 <= index < count` in one 32-bit comparison."""
    compiled_only()


def lane_of(vector: Vec, index: int) -> Vec:
    compiled_only()


def quad_of(a: Vec, b: Vec, c: Vec, d: Vec) -> Vec:
    """Four one-lane values as one vector."""
    compiled_only()


def thread_index() -> int:
    """This thread's number in its block."""
    compiled_only()


def barrier() -> None:
    """Waits for all threads of the block, and shows each what the others have written."""
    compiled_only()


def swap_in_warp(value: Vec, distance: int) -> Vec:
    """The `value` of thread `thread_index() ^ distance`. The whole warp must call it."""
    compiled_only()


def to_tf32(value: Vec) -> Vec:
    """Rounded to ten bits of mantissa, ties away from zero. Tensor cores would truncate."""
    compiled_only()


def to_fp16_pairs(low: Vec, high: Vec) -> Vec:
    """Each lane's 32 bits hold the two values as float16."""
    compiled_only()


def own_copy(value: Vec) -> Vec:
    """`value` in registers of its own, which the assembler cannot trade for the original's.

    An operand of the tensor cores must lie in neighbouring registers. Left alone, the assembler
    gathers it anew for each instruction that uses it.
    """
    compiled_only()


def mma_tf32(a: Vec, b0: Vec, b1: Vec, total: Vec) -> Vec:
    """A warp's (16 x 8) @ (8 x 8) + (16 x 8).

    With `g, q = divmod(thread in warp, 4)`, `a` holds the elements (g, q), (g + 8, q), (g, q + 4)
    and (g + 8, q + 4); `b0` and `b1` are (q, g) and (q + 4, g); `total` and the result hold
    (g, 2q), (g, 2q + 1), (g + 8, 2q) and (g + 8, 2q + 1).
    """
    compiled_only()


def mma_fp16(a: Vec, b0: Vec, b1: Vec, total: Vec) -> Vec:
    """As `mma_tf32`, but each element of `a` and `b` is a pair, which doubles the depth."""
    compiled_only()

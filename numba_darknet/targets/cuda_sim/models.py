"""What a GPU's instructions do, after the PTX manual. `MODELS` says which word each stands for."""

from collections.abc import Callable
from typing import Any

from numba_darknet.kernels.language import (
    Floats,
    Vec,
    device,
    exponent_of,
    integer,
    lanes,
    maximum,
    power_of_two,
    real,
    registers,
    where,
)
from numba_darknet.kernels.maths import ROUNDER, absolute
from numba_darknet.targets.cpu.words import as_floats
from numba_darknet.targets.cuda import words
from numba_darknet.targets.cuda.words import WARP, lane_of, quad_of
from numba_darknet.targets.cuda_sim.state import (
    AT_BARRIER,
    IN_WARP,
    OPERAND_FLOATS,
    OPERANDS,
    REASON,
    THREAD,
    bits_of,
    from_bits,
    lanes_like,
    pause,
    state,
)

# tf32 keeps a float32's upper 19 bits.
TF32_MASK, TF32_HALF_STEP = 0xFFFFE000, 0x1000
FP16_LEAST_EXPONENT, FP16_INFINITY, FP16_NAN, FP16_SIGN = -14, 0x7C00, 0x7FFF, 0x8000
FP16_OVERFLOW = 65520.0


@device
def thread_index() -> int:
    return state()[THREAD]


@device
def _wait(reason: int) -> None:
    state()[REASON] = reason
    pause()


@device
def barrier() -> None:
    _wait(AT_BARRIER)


@device
def _operands(thread: int) -> Floats:
    return as_floats(state() + OPERANDS) + thread * OPERAND_FLOATS


@device
def swap_in_warp(value: Vec, distance: int) -> Vec:
    _operands(thread_index())[lanes_like(value)] = value
    _wait(IN_WARP)
    other = _operands(thread_index() ^ distance & WARP - 1)[lanes_like(value)]
    _wait(IN_WARP)
    return other


@device
def _round_to_tf32(x: Vec) -> Vec:
    return where(x == x, from_bits(bits_of(x) + TF32_HALF_STEP & TF32_MASK), x)


@device
def to_tf32(value: Vec) -> Vec:
    return quad_of(
        _round_to_tf32(lane_of(value, 0)),
        _round_to_tf32(lane_of(value, 1)),
        _round_to_tf32(lane_of(value, 2)),
        _round_to_tf32(lane_of(value, 3)),
    )


@device
def _fp16_bits(x: Vec) -> int:
    sign, size = bits_of(x) >> 16 & FP16_SIGN, absolute(x)
    if not size < FP16_OVERFLOW:
        return sign | FP16_INFINITY if x == x else FP16_NAN
    exponent = maximum(exponent_of(from_bits(bits_of(x) & 0x7FFFFFFF)), FP16_LEAST_EXPONENT)
    steps = size * power_of_two(10 - exponent)
    whole = (steps + ROUNDER) - ROUNDER
    return sign | integer(whole + 1024 * (exponent - FP16_LEAST_EXPONENT))


@device
def _from_fp16(bits: int) -> Vec:
    exponent, fraction = bits >> 10 & 31, bits & 1023
    if exponent == 31:
        size = from_bits(0x7F800000 | fraction << 13)
    else:
        steps = real(fraction + (1024 if exponent else 0))
        size = steps * power_of_two(real(maximum(exponent, 1) - 25))
    return -size if bits & FP16_SIGN else size


@device
def _pair(low: Vec, high: Vec, lane: int) -> Vec:
    return from_bits(_fp16_bits(lane_of(low, lane)) | _fp16_bits(lane_of(high, lane)) << 16)


@device
def to_fp16_pairs(low: Vec, high: Vec) -> Vec:
    pairs = registers(lanes(1, 0))
    for lane in range(4):
        pairs[lane] = _pair(low, high, lane)
    return quad_of(pairs[0], pairs[1], pairs[2], pairs[3])


@device
def own_copy(value: Vec) -> Vec:
    return value


@device
def _times(a: Vec, b: Vec, pairs: bool) -> Vec:
    x, y = bits_of(a), bits_of(b)
    if pairs:
        return _from_fp16(x) * _from_fp16(y) + _from_fp16(x >> 16) * _from_fp16(y >> 16)
    return from_bits(x & TF32_MASK) * from_bits(y & TF32_MASK)


@device
def _mma(a: Vec, b0: Vec, b1: Vec, total: Vec, pairs: bool) -> Vec:
    mine = _operands(thread_index())
    mine[lanes(4, 0)], mine[4], mine[5] = a, b0, b1
    _wait(IN_WARP)
    warp, lane = thread_index() & -WARP, thread_index() & WARP - 1
    sums = registers(lanes(1, 0))
    for element in range(4):
        row, column = (lane >> 2) + 8 * (element >> 1), 2 * (lane & 3) + (element & 1)
        sums[element] = lane_of(total, element)
        for k in range(8):
            left = _operands(warp + 4 * (row & 7) + (k & 3))[(row >> 3) + 2 * (k >> 2)]
            right = _operands(warp + 4 * column + (k & 3))[4 + (k >> 2)]
            sums[element] += _times(left, right, pairs)
    _wait(IN_WARP)
    return quad_of(sums[0], sums[1], sums[2], sums[3])


@device
def mma_tf32(a: Vec, b0: Vec, b1: Vec, total: Vec) -> Vec:
    return _mma(a, b0, b1, total, False)


@device
def mma_fp16(a: Vec, b0: Vec, b1: Vec, total: Vec) -> Vec:
    return _mma(a, b0, b1, total, True)


MODELS: dict[Callable[..., Any], Callable[..., Any]] = {
    words.thread_index: thread_index,
    words.barrier: barrier,
    words.swap_in_warp: swap_in_warp,
    words.to_tf32: to_tf32,
    words.to_fp16_pairs: to_fp16_pairs,
    words.own_copy: own_copy,
    words.mma_tf32: mma_tf32,
    words.mma_fp16: mma_fp16,
}

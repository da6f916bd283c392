"""Code for the words that only the CPU has."""

from typing import Any

from llvmlite import ir
from numba import types

from numba_darknet.kernels.language import Floats, Words
from numba_darknet.targets.cpu import amx_code, dot_code, words
from numba_darknet.targets.lowering.arithmetic import Found
from numba_darknet.targets.lowering.memory import strided
from numba_darknet.targets.lowering.types import (
    F32,
    I8,
    I32,
    I64,
    Call,
    Emit,
    LanesType,
    PointerType,
    VecType,
    defines,
)

__all__ = ["KERNEL", "amx_code", "dot_code"]

VOID = ir.VoidType()
KERNEL = ir.FunctionType(VOID, [I64.as_pointer(), I64, F32.as_pointer()])


@defines(words.fetch_add)
def _fetch_add(counter: Any, amount: Any) -> Found:
    return types.int64, lambda call: call.builder.atomic_rmw(
        "add", call.values[0], call.integer(1), "seq_cst"
    )


@defines(words.peek)
def _peek(counter: Any) -> Found:
    return types.int64, lambda call: call.builder.load_atomic(call.values[0], "acquire", 8)


@defines(words.call)
def _call(function: Any, record: Any, item: Any, scratch: Any) -> Found:
    def emit(call: Call) -> None:
        code = call.builder.inttoptr(call.integer(0), KERNEL.as_pointer())
        record = call.builder.inttoptr(call.integer(1), I64.as_pointer())
        call.builder.call(code, [record, call.integer(2), call.values[3]])

    return types.none, emit


@defines(words.words_at)
def _words_at(address: Any) -> Found:
    return PointerType(Words), lambda call: call.builder.inttoptr(call.integer(0), I64.as_pointer())


@defines(words.as_words)
def _as_words(memory: Any) -> Found:
    return PointerType(Words), lambda call: call.builder.bitcast(call.values[0], I64.as_pointer())


@defines(words.as_floats)
def _as_floats(memory: Any) -> Found:
    return PointerType(Floats), lambda call: call.builder.bitcast(call.values[0], F32.as_pointer())


@defines(words.distance)
def _distance(start: Any, end: Any) -> Found:
    def emit(call: Call) -> Any:
        first, last = (call.builder.ptrtoint(value, I64) for value in call.values)
        return call.builder.ashr(call.builder.sub(last, first), I64(2))

    return types.int64, emit


@defines(words.prefetch)
def _prefetch(address: Any) -> Found:
    def emit(call: Call) -> None:
        line = call.builder.bitcast(call.values[0], I8.as_pointer())
        call.intrinsic("llvm.prefetch.p0", VOID, line, I32(0), I32(3), I32(1))

    return types.none, emit


@defines(words.sum_of_lanes)
def _sum_of_lanes(x: VecType) -> Found:
    def emit(call: Call) -> Any:
        value = call.values[0]
        while (half := value.type.count // 2) > 0:
            halves = (call.shuffle(value, value, range(i, i + half)) for i in (0, half))
            value = call.builder.fadd(*halves)
        return call.builder.extract_element(value, I32(0))

    return VecType(1), emit


@defines(words.larger_square)
def _larger_square(a: VecType, b: VecType) -> Found:
    def emit(call: Call) -> Any:
        whole = ir.VectorType(I32, a.width)
        bits = (call.builder.bitcast(value, whole) for value in call.values)
        larger = call.intrinsic(f"llvm.umax.v{a.width}i32", whole, *bits)
        return call.builder.bitcast(larger, a.llvm_type)

    return a, emit


@defines(words.gather_four)
def _gather_four(source: PointerType, step: Any, like: LanesType, count: Any) -> Found:
    result, width = types.UniTuple(VecType(like.width), 4), like.width

    def emit(call: Call) -> Any:
        builder, four = call.builder, ir.VectorType(F32, 4).as_pointer()
        places = [builder.gep(call.values[0], [index]) for index in strided(call, width)]
        runs = [builder.load(builder.bitcast(place, four), align=4) for place in places]
        # Processors shuffle quickest within four lanes, so each four hold a 4 x 4 transpose.
        rows = [call.concatenate(runs[row::4]) for row in range(4)]
        low = [i // 4 * 4 + i % 4 // 2 + i % 2 * width for i in range(width)]
        for _ in range(2):
            rows = [
                call.shuffle(rows[row], rows[row + 2], [lane + half for lane in low])
                for row in (0, 1)
                for half in (0, 2)
            ]
        return call.context.make_tuple(builder, result, rows)

    return result, emit


@defines(words.pause)
def _pause() -> Found:
    return types.none, _instruction("nd_pause", VOID)


@defines(words.flush_denormals)
def _flush_denormals() -> Found:
    return types.int64, _instruction("nd_flush_denormals", I64)


@defines(words.restore_float_mode)
def _restore_float_mode(mode: Any) -> Found:
    return types.none, _instruction("nd_set_float_mode", VOID)


@defines(words.ticks)
def _ticks() -> Found:
    return types.int64, _instruction("nd_ticks", I64)


def _instruction(name: str, result: Any) -> Emit:
    def emit(call: Call) -> Any:
        value = call.intrinsic(name, result, *call.values)
        return None if result == VOID else value

    return emit

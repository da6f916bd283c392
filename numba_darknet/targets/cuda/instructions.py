"""Code for CUDA's own words. All the PTX that is written by hand is here."""

import operator
from typing import Any

from llvmlite import ir
from numba import types

from numba_darknet.targets.cuda import words
from numba_darknet.targets.lowering.arithmetic import Found
from numba_darknet.targets.lowering.memory import local_array
from numba_darknet.targets.lowering.types import (
    F32,
    I32,
    I64,
    Call,
    KernelType,
    VecType,
    defines,
    give_model,
)

MOST_INTEGERS = 8
MMA_OPERANDS = "{$0,$1,$2,$3}, {$4,$5,$6,$7}, {$8,$9}, {$10,$11,$12,$13};"


class IntegersType(KernelType):
    def __init__(self) -> None:
        super().__init__("Integers", I64.as_pointer())


give_model(IntegersType)


@defines(words.integers)
def _integers() -> Found:
    return IntegersType(), lambda call: local_array(call.builder, I64, MOST_INTEGERS)


def _slot(call: Call) -> Any:
    return call.builder.gep(call.values[0], [call.integer(1)], inbounds=True)


@defines(operator.getitem, (IntegersType, types.Integer))
def _read_integer(slots: Any, index: Any) -> Found:
    return types.int64, lambda call: call.builder.load(_slot(call))


@defines(operator.setitem, (IntegersType, types.Integer, types.Integer))
def _write_integer(slots: Any, index: Any, value: Any) -> Found:
    def emit(call: Call) -> None:
        call.builder.store(call.integer(2), _slot(call))

    return types.none, emit


def _narrow(call: Call, operand: int) -> Any:
    return call.builder.trunc(call.integer(operand), I32)


@defines(words.within)
def _within(index: Any, count: Any) -> Found:
    return types.boolean, lambda call: call.builder.icmp_unsigned(
        "<", _narrow(call, 0), _narrow(call, 1)
    )


@defines(words.lane_of)
def _lane_of(vector: VecType, index: Any) -> Found:
    def emit(call: Call) -> Any:
        if vector.width == 1:
            return call.values[0]
        return call.builder.extract_element(call.values[0], _narrow(call, 1))

    return VecType(1), emit


@defines(words.quad_of)
def _quad_of(*values: Any) -> Found:
    return VecType(words.QUAD), lambda call: call.join([call.vector(i, 1) for i in range(4)])


@defines(words.thread_index)
def _thread_index() -> Found:
    def emit(call: Call) -> Any:
        index = call.intrinsic("llvm.nvvm.read.ptx.sreg.tid.x", I32)
        # The mask changes nothing, but tells the compiler which conditions always hold.
        return call.builder.zext(call.builder.and_(index, I32(words.THREADS - 1)), I64)

    return types.int64, emit


@defines(words.barrier)
def _barrier() -> Found:
    def emit(call: Call) -> None:
        call.intrinsic("llvm.nvvm.barrier0", ir.VoidType())

    return types.none, emit


def _ptx(call: Call, text: str, constraints: str, result: Any, *operands: Any, warp: bool) -> Any:
    """With `warp`, threads act together, so the compiler must not move it into a branch."""
    signature = ir.FunctionType(result, [operand.type for operand in operands])
    code = ir.InlineAsm(signature, text, constraints, side_effect=warp)
    return call.builder.call(code, operands, attrs=["convergent"] if warp else ["readnone"])


@defines(words.swap_in_warp)
def _swap_in_warp(value: VecType, distance: Any) -> Found:
    def emit(call: Call) -> Any:
        text, mask = "shfl.sync.bfly.b32 $0, $1, $2, 31, 0xffffffff;", _narrow(call, 1)
        lanes = call.split(call.values[0])
        return call.join([_ptx(call, text, "=f,f,r", F32, x, mask, warp=True) for x in lanes])

    return value, emit


def _convert(call: Call, text: str) -> Any:
    """An instruction from one float of each operand to 32 bits, for each lane."""
    constraints = "=r" + ",f" * len(call.values)
    lanes = zip(*map(call.split, call.values), strict=True)
    converted = [_ptx(call, text, constraints, I32, *lane, warp=False) for lane in lanes]
    return call.join([call.builder.bitcast(bits, F32) for bits in converted])


@defines(words.to_tf32)
def _to_tf32(value: VecType) -> Found:
    return value, lambda call: _convert(call, "cvt.rna.tf32.f32 $0, $1;")


@defines(words.to_fp16_pairs)
def _to_fp16_pairs(low: VecType, high: VecType) -> Found:
    return low, lambda call: _convert(call, "cvt.rn.f16x2.f32 $0, $2, $1;")


@defines(words.own_copy)
def _own_copy(value: VecType) -> Found:
    def emit(call: Call) -> Any:
        builder = call.builder
        zero = call.intrinsic("llvm.nvvm.read.ptx.sreg.ctaid.y", I32)  # grids have one dimension
        lanes = (builder.bitcast(lane, I32) for lane in call.split(call.values[0]))
        return call.join([builder.bitcast(builder.xor(lane, zero), F32) for lane in lanes])

    return value, emit


def _define_mma(word: Any, instruction: str) -> None:
    @defines(word)
    def rule(a: VecType, b0: VecType, b1: VecType, total: VecType) -> Found:
        def emit(call: Call) -> Any:
            factors = [*call.split(call.values[0]), call.values[1], call.values[2]]
            sums = _ptx(
                call,
                f"mma.sync.aligned.{instruction} {MMA_OPERANDS}",
                "=f,=f,=f,=f,r,r,r,r,r,r,f,f,f,f",
                ir.LiteralStructType([F32] * 4),
                *(call.builder.bitcast(factor, I32) for factor in factors),
                *call.split(call.values[3]),
                warp=True,
            )
            return call.join([call.builder.extract_value(sums, lane) for lane in range(4)])

        return total, emit


_define_mma(words.mma_tf32, "m16n8k8.row.col.f32.tf32.tf32.f32")
_define_mma(words.mma_fp16, "m16n8k16.row.col.f32.f16.f16.f32")

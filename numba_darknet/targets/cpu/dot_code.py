"""Code for the dot instructions, for their portable models, and for rounding to narrow numbers."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from numba_darknet.kernels.maths import ROUNDER
from numba_darknet.targets.cpu import words
from numba_darknet.targets.cpu.dots import MODELLED, TWICE
from numba_darknet.targets.lowering.arithmetic import Found
from numba_darknet.targets.lowering.memory import Access
from numba_darknet.targets.lowering.types import (
    F32,
    I8,
    I32,
    I64,
    Call,
    LanesType,
    RegistersType,
    SettingType,
    VecType,
    defines,
)

I16 = ir.IntType(16)
BITS = {"bf16": 16, "int16": 16, "uint8": 8, "int8": 8}


class BrainFloat(ir.Type):  # type: ignore[misc]
    def _to_string(self) -> str:
        return "bfloat"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, BrainFloat)

    def __hash__(self) -> int:
        return hash(BrainFloat)


class Operands:
    """The three vectors of a dot instruction, and the ways to read them."""

    def __init__(self, call: Call, totals: Any, source: Any, weights: Any) -> None:
        self.call, self.builder, self.width = call, call.builder, (width := totals.type.count)
        self.totals, self.source, self.weights = totals, source, weights
        self.floats, self.integers = ir.VectorType(F32, width), ir.VectorType(I32, width)
        self.bits = 32 * width

    def split(self, value: Any, element: Any = I32, count: int = 1) -> Any:
        return self.builder.bitcast(value, ir.VectorType(element, count * self.width))

    def constant(self, value: float, kind: Any = None) -> Any:
        return (kind or self.integers)([value] * self.width)

    def part(self, value: Any, index: int, bits: int, signed: bool = True) -> Any:
        """Each lane's `index`-th integer."""
        raised = self.builder.shl(self.split(value), self.constant(32 - bits * (index + 1)))
        return (self.builder.ashr if signed else self.builder.lshr)(
            raised, self.constant(32 - bits)
        )

    def products(self, bits: int, signed: bool = True) -> list[Any]:
        return [
            self.builder.mul(
                self.part(self.source, i, bits, signed), self.part(self.weights, i, bits)
            )
            for i in range(32 // bits)
        ]

    def added(self, *terms: Any) -> Any:
        total = self.split(self.totals)
        for term in terms:
            total = self.builder.add(total, term)
        return total

    def flushed(self, value: Any) -> Any:
        """Denormals become zeros of the same sign."""
        bits = self.split(value)
        exponent = self.builder.and_(bits, self.constant(0x7F800000))
        tiny = self.builder.icmp_unsigned("==", exponent, self.constant(0))
        zero = self.builder.and_(bits, self.constant(-(2**31)))
        return self.split(self.builder.select(tiny, zero, bits), F32)

    def factors(self, index: int) -> list[Any]:
        """Each lane's `index`-th bfloat16 of the source and of the weights."""
        parts = (self.part(value, index, 16) for value in (self.source, self.weights))
        return [self.flushed(self.builder.shl(part, self.constant(16))) for part in parts]

    def fused(self, index: int, total: Any) -> Any:
        """`total` plus the product of those factors, rounded once."""
        name = f"llvm.fma.v{self.width}f32"
        return self.flushed(self.call.intrinsic(name, self.floats, *self.factors(index), total))

    def x86(self, name: str, result: Any, *operands: Any) -> Any:
        """`name` has a place for the extension that brought it, or one for the vector's bits."""
        older = "sse2" if "pmadd.wd" in name else "ssse3"
        extension = {128: older, 256: "avx2", 512: "avx512"}[self.bits]
        name = name.format(extension=extension, bits=self.bits)
        name = {
            "avx512.pmadd.wd": "avx512.pmaddw.d.512",
            "avx512.pmadd.ub.sw": "avx512.pmaddubs.w.512",
            "ssse3.pmadd.ub.sw": "ssse3.pmadd.ub.sw.128",
        }.get(name, name)
        return self.call.intrinsic(f"llvm.x86.{name}", result, *operands)


def _vdpbf16ps(o: Operands) -> Any:
    pairs = (o.split(value, BrainFloat(), 2) for value in (o.weights, o.source))
    return o.x86("avx512bf16.dpbf16ps.{bits}", o.floats, o.totals, *pairs)


def _vdpbf16ps_model(o: Operands) -> Any:
    return o.fused(0, o.fused(1, o.flushed(o.totals)))


def _bfdot(o: Operands) -> Any:
    pairs = (o.split(value, BrainFloat(), 2) for value in (o.weights, o.source))
    return o.call.intrinsic("llvm.aarch64.neon.bfdot.v4f32.v8bf16", o.floats, o.totals, *pairs)


def _bfdot_model(o: Operands) -> Any:
    first, second = (o.flushed(o.builder.fmul(*o.factors(index))) for index in (0, 1))
    return _add_rounding_to_odd(o, o.flushed(o.totals), _add_rounding_to_odd(o, first, second))


def _add_rounding_to_odd(o: Operands, a: Any, b: Any) -> Any:
    """Of the two neighbours of an inexact sum, the one whose last bit is set."""
    builder = o.builder
    nearest = builder.fadd(a, b)
    share = builder.fsub(nearest, a)
    error = builder.fadd(builder.fsub(a, builder.fsub(nearest, share)), builder.fsub(b, share))
    bits = o.split(nearest)
    overshot = builder.ashr(builder.xor(bits, o.split(error)), o.constant(31))  # -1 or 0
    odd = builder.or_(builder.add(bits, overshot), o.constant(1))
    inexact = builder.fcmp_ordered("!=", error, o.constant(0.0, o.floats))
    return o.flushed(builder.select(inexact, odd, bits))


def _vnni(name: str) -> Callable[[Operands], Any]:
    return lambda o: o.x86(
        f"avx512.{name}.{{bits}}", o.integers, *map(o.split, (o.totals, o.source, o.weights))
    )


def _pmaddwd(o: Operands) -> Any:
    pairs = (o.split(value, I16, 2) for value in (o.source, o.weights))
    return o.added(o.x86("{extension}.pmadd.wd", o.integers, *pairs))


def _pmaddubsw(o: Operands) -> Any:
    halves = ir.VectorType(I16, 2 * o.width)
    fours = (o.split(value, I8, 4) for value in (o.source, o.weights))
    pairs = o.x86("{extension}.pmadd.ub.sw", halves, *fours)
    return o.added(o.x86("{extension}.pmadd.wd", o.integers, pairs, halves([1] * halves.count)))


def _pmaddubsw_model(o: Operands) -> Any:
    def saturated(pair: Any) -> Any:
        for name, limit in ("smin", 32767), ("smax", -32768):
            pair = o.call.intrinsic(
                f"llvm.{name}.v{o.width}i32", o.integers, pair, o.constant(limit)
            )
        return pair

    terms = o.products(8, signed=False)
    return o.added(*(saturated(o.builder.add(*terms[i : i + 2])) for i in (0, 2)))


def _sdot(o: Operands) -> Any:
    fours = (o.split(value, I8, 4) for value in (o.weights, o.source))
    return o.call.intrinsic("llvm.aarch64.neon.sdot.v4i32.v16i8", o.integers, o.added(), *fours)


def _fma(o: Operands) -> Any:
    product = o.builder.fmul(o.source, o.weights, flags=["contract"])
    return o.builder.fadd(o.totals, product, flags=["contract"])


# Each instruction, and its model.
INSTRUCTIONS: dict[str, tuple[Callable[[Operands], Any], Callable[[Operands], Any]]] = {
    "fma": (_fma, _fma),
    "vdpbf16ps": (_vdpbf16ps, _vdpbf16ps_model),
    "bfdot": (_bfdot, _bfdot_model),
    "vpdpwssd": (_vnni("vpdpwssd"), lambda o: o.added(*o.products(16))),
    "pmaddwd": (_pmaddwd, lambda o: o.added(*o.products(16))),
    "vpdpbusd": (_vnni("vpdpbusd"), lambda o: o.added(*o.products(8, signed=False))),
    "pmaddubsw": (_pmaddubsw, _pmaddubsw_model),
    "sdot": (_sdot, lambda o: o.added(*o.products(8))),
}


@defines(words.dot)
def _dot(instruction: SettingType, totals: VecType, source: Any, weights: Any) -> Found:
    name, *marks = instruction.value.split()
    code = INSTRUCTIONS[name][MODELLED in marks]
    width = totals.width // (2 if TWICE in marks else 1)

    def emit(call: Call) -> Any:
        vectors = [call.vector(index, totals.width) for index in (1, 2, 3)]
        runs = (range(first, first + width) for first in range(0, totals.width, width))
        parts = [code(Operands(call, *(call.shuffle(v, v, run) for v in vectors))) for run in runs]
        return call.builder.bitcast(call.concatenate(parts), totals.llvm_type)

    return totals, emit


@defines(words.from_int32)
def _from_int32(totals: VecType) -> Found:
    def emit(call: Call) -> Any:
        whole = call.builder.bitcast(call.values[0], ir.VectorType(I32, totals.width))
        return call.builder.sitofp(whole, totals.llvm_type)

    return totals, emit


def _rounded(call: Call, number: str, value: Any) -> Any:
    """The nearest numbers of that kind, as integers of their size."""
    builder, width = call.builder, value.type.count
    wide, narrow = ir.VectorType(I32, width), ir.VectorType(ir.IntType(BITS[number]), width)
    if number == "bf16":
        return call.intrinsic(f"nd_round_to_bf16_{width}", narrow, value)
    # The sum's low bits are the rounded number, in two's complement.
    shifted = builder.fadd(value, value.type([ROUNDER] * width), flags=["contract"])
    return builder.trunc(builder.bitcast(shifted, wide), narrow)


@defines(words.store_narrow)
def _store_narrow(number: SettingType, target: Any, indices: LanesType, value: Any) -> Found:
    def emit(call: Call) -> None:
        narrow = call.vector(3, indices.width)
        if number.value in BITS:
            narrow = _rounded(call, number.value, narrow)
        base = call.builder.bitcast(call.values[1], narrow.type.element.as_pointer())
        Access(call, base, 2).write(narrow)

    return types.none, emit


@defines(words.interleave)
def _interleave(number: SettingType, values: RegistersType) -> Found:
    result, bits = VecType(values.width), BITS.get(number.value, 32)

    def emit(call: Call) -> Any:
        builder, wide = call.builder, ir.VectorType(I32, values.width)
        parts = [builder.load(builder.gep(call.values[1], [I64(i)])) for i in range(32 // bits)]
        if bits == 32:
            return parts[0]
        lanes = wide(None)
        for index, part in enumerate(parts):
            narrow = builder.zext(_rounded(call, number.value, part), wide)
            lanes = builder.or_(lanes, builder.shl(narrow, wide([index * bits] * values.width)))
        return builder.bitcast(lanes, result.llvm_type)

    return result, emit

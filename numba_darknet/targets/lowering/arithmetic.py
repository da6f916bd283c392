"""Code for the words that compute: operators on vectors, and the bit tricks under `exp`."""

import operator
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types

from numba_darknet.kernels import language
from numba_darknet.targets.lowering.types import (
    F32,
    I32,
    I64,
    Call,
    Emit,
    LanesType,
    MaskType,
    VecType,
    defines,
    vector_of,
    widest,
)

Found = tuple[Any, Emit]
RealType: TypeAlias = VecType | types.Number
ConditionType: TypeAlias = MaskType | types.Boolean
VEC_PAIRS = (VecType, VecType), (VecType, types.Number), (types.Number, VecType)
MASK_PAIRS = (MaskType, MaskType), (MaskType, types.Boolean), (types.Boolean, MaskType)
# Odd multipliers and shifts that mix every input bit into every output bit.
HASH_ROUNDS = (0x9E3779B1, 16), (0x85EBCA6B, 13), (0xC2B2AE35, 16)


def _define_arithmetic(word: Any, instruction: str) -> None:
    @defines(word, *VEC_PAIRS)
    def rule(a: Any, b: Any) -> Found:
        width = widest(a, b)
        # `contract` allows fused multiply-adds and nothing else of fast maths.
        return VecType(width), lambda call: getattr(call.builder, instruction)(
            call.vector(0, width), call.vector(1, width), flags=["contract"]
        )


def _define_comparison(word: Any, symbol: str) -> None:
    @defines(word, *VEC_PAIRS)
    def rule(a: Any, b: Any) -> Found:
        width = widest(a, b)
        instruction = "fcmp_unordered" if symbol == "!=" else "fcmp_ordered"
        return types.boolean if width == 1 else MaskType(width), lambda call: getattr(
            call.builder, instruction
        )(symbol, call.vector(0, width), call.vector(1, width))


def _define_logic(word: Any, instruction: str) -> None:
    @defines(word, *MASK_PAIRS)
    def rule(a: Any, b: Any) -> Found:
        width = widest(a, b)
        return MaskType(width), lambda call: getattr(call.builder, instruction)(
            *(call.widen(value, width) for value in call.values)
        )


def _define_extreme(word: Any, symbol: str) -> None:
    @defines(word)
    def rule(a: RealType, b: RealType) -> Found:
        whole, width = isinstance(a, types.Integer) and isinstance(b, types.Integer), widest(a, b)

        def emit(call: Call) -> Any:
            x, y = (call.integer(i) if whole else call.vector(i, width) for i in range(2))
            compare = call.builder.icmp_signed if whole else call.builder.fcmp_ordered
            return call.builder.select(compare(symbol, x, y), x, y)

        return types.int64 if whole else VecType(width), emit


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_arithmetic(getattr(operator, _name), _instruction)
    _define_arithmetic(getattr(operator, f"i{_name}"), _instruction)
for _name, _symbol in dict(lt="<", le="<=", gt=">", ge=">=", eq="==", ne="!=").items():  # noqa: C408
    _define_comparison(getattr(operator, _name), _symbol)
_define_logic(operator.and_, "and_")
_define_logic(operator.or_, "or_")
_define_extreme(language.minimum, "<")
_define_extreme(language.maximum, ">")


def _constant(element: Any, value: float, width: int) -> Any:
    return vector_of(element, width)(value if width == 1 else [value] * width)


def _indices(call: Call, operand: int) -> Any:
    """The indices of a `Lanes` operand as 32-bit integers."""
    width, builder = call.kinds[operand].width, call.builder
    first = builder.trunc(builder.extract_value(call.values[operand], 0), I32)
    return builder.add(call.widen(first, width), call.join([I32(i) for i in range(width)]))


@defines(operator.neg, (VecType,))
def _negate(x: VecType) -> Found:
    return x, lambda call: call.builder.fsub(_constant(F32, -0.0, x.width), call.values[0])


@defines(language.where)
def _where(condition: ConditionType, yes: RealType, no: RealType) -> Found:
    width = widest(condition, yes, no)
    return VecType(width), lambda call: call.builder.select(
        call.values[0], call.vector(1, width), call.vector(2, width)
    )


@defines(language.real)
def _real(number: RealType | types.Boolean) -> Found:
    return VecType(widest(number)), lambda call: call.vector(0, widest(number))


@defines(language.splat)
def _splat(value: RealType, like: LanesType) -> Found:
    return VecType(like.width), lambda call: call.vector(0, like.width)


@defines(language.integer)
def _integer(value: VecType) -> Found | None:
    if value.width > 1:
        return None

    def emit(call: Call) -> Any:
        return call.builder.sext(call.builder.fptosi(call.values[0], I32), I64)

    return types.int64, emit


@defines(language.numbered)
def _numbered(indices: LanesType) -> Found:
    result = VecType(indices.width)
    return result, lambda call: call.builder.sitofp(_indices(call, 0), result.llvm_type)


@defines(language.sqrt)
def _sqrt(x: RealType) -> Found:
    result = VecType(widest(x))

    def emit(call: Call) -> Any:
        value = call.vector(0, result.width)
        if call.on_cuda or result.width == 1:  # NVVM knows only the scalar form
            return call.join([call.intrinsic("llvm.sqrt.f32", F32, v) for v in call.split(value)])
        return call.intrinsic(f"llvm.sqrt.v{result.width}f32", value.type, value)

    return result, emit


@defines(language.power_of_two)
def _power_of_two(exponent: VecType) -> Found:
    def emit(call: Call) -> Any:
        builder, width = call.builder, exponent.width
        # Added to 2^23, a whole number stands in the low bits; unlike a conversion, NaN is safe.
        biased = builder.fadd(call.values[0], _constant(F32, 2.0**23 + 127, width))
        bits = builder.bitcast(biased, vector_of(I32, width))
        return builder.bitcast(builder.shl(bits, _constant(I32, 23, width)), exponent.llvm_type)

    return exponent, emit


@defines(language.exponent_of)
def _exponent_of(x: VecType) -> Found:
    def emit(call: Call) -> Any:
        builder = call.builder
        bits = builder.bitcast(call.values[0], vector_of(I32, x.width))
        biased = builder.lshr(bits, _constant(I32, 23, x.width))
        return builder.sitofp(builder.sub(biased, _constant(I32, 127, x.width)), x.llvm_type)

    return x, emit


@defines(language.divide)
def _divide(a: Any, b: Any) -> Found:
    result = types.UniTuple(types.int64, 2)

    def emit(call: Call) -> Any:
        builder = call.builder
        x, y = (builder.trunc(call.integer(i), I32) for i in range(2))
        parts = [builder.zext(part, I64) for part in (builder.udiv(x, y), builder.urem(x, y))]
        return call.context.make_tuple(builder, result, parts)

    return result, emit


@defines(language.uniform)
def _uniform(seed: Any, indices: LanesType) -> Found:
    width = indices.width

    def emit(call: Call) -> Any:
        builder = call.builder
        key, state = call.widen(builder.trunc(call.integer(0), I32), width), _indices(call, 1)
        for factor, shift in HASH_ROUNDS:
            state = builder.mul(builder.xor(state, key), _constant(I32, factor, width))
            state = builder.xor(state, builder.lshr(state, _constant(I32, shift, width)))
        top_bits = builder.lshr(state, _constant(I32, 8, width))
        as_real: ir.Value = builder.sitofp(top_bits, vector_of(F32, width))
        return builder.fmul(as_real, _constant(F32, 2.0**-24, width))

    return VecType(width), emit

"""Code for the words of Intel's AMX, and for their portable models, which keep tiles in memory."""

import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir
from numba import types

from numba_darknet.targets.cpu import words
from numba_darknet.targets.cpu.dot_code import INSTRUCTIONS, Operands
from numba_darknet.targets.cpu.dots import MODELLED, SIDE
from numba_darknet.targets.lowering.arithmetic import Found
from numba_darknet.targets.lowering.types import F32, I8, I64, Call, SettingType, defines

TILES = 8
ROW = ir.VectorType(F32, SIDE)
# Palette 1, then each tile's bytes in a row, and its rows.
CONFIGURATION = struct.pack("<B15x8H16x8B8x", 1, *[4 * SIDE] * TILES, *[SIDE] * TILES)


def _either(
    instruction: SettingType, real: Callable[[Call], Any], model: Callable[[Call], Any]
) -> Found:
    def emit(call: Call) -> None:
        (model if MODELLED in instruction.value else real)(call)

    return types.none, emit


def _amx(call: Call, name: str, *operands: Any) -> None:
    call.intrinsic(f"llvm.x86.{name}", ir.VoidType(), *operands)


def _each_number(call: Call, count: int) -> Iterator[int]:
    """An instruction names its tiles. LLVM drops the other branches once it knows the number."""
    for number in range(count):
        with call.builder.if_then(call.builder.icmp_signed("==", call.integer(2), I64(number))):
            yield number


@contextmanager
def _each_row(builder: Any) -> Iterator[Any]:
    before, loop, after = builder.block, builder.append_basic_block(), builder.append_basic_block()
    builder.branch(loop)
    builder.position_at_end(loop)
    row = builder.phi(I64)
    yield row
    following = builder.add(row, I64(1))
    row.add_incoming(I64(0), before)
    row.add_incoming(following, builder.block)
    builder.cbranch(builder.icmp_signed("<", following, I64(SIDE)), loop, after)
    builder.position_at_end(after)


def _model_row(call: Call, tile: Any, row: Any) -> Any:
    builder = call.builder
    index = builder.add(builder.mul(tile, I64(SIDE)), row)
    return builder.gep(builder.bitcast(call.values[1], ROW.as_pointer()), [index])


@defines(words.configure_tiles)
def _configure_tiles(instruction: SettingType) -> Found:
    def real(call: Call) -> None:
        kind = ir.ArrayType(I8, len(CONFIGURATION))
        with call.builder.goto_entry_block():
            place = call.builder.alloca(kind)
        call.builder.store(kind(bytearray(CONFIGURATION)), place)
        _amx(call, "ldtilecfg", call.builder.bitcast(place, I8.as_pointer()))

    return _either(instruction, real, lambda call: None)


@defines(words.release_tiles)
def _release_tiles(instruction: SettingType) -> Found:
    return _either(instruction, lambda call: _amx(call, "tilerelease"), lambda call: None)


def _moving(instruction: SettingType, name: str, loads: bool) -> Found:
    def real(call: Call) -> None:
        start = call.builder.bitcast(call.values[3], I8.as_pointer())
        step = call.builder.mul(call.integer(4), I64(4))
        for number in _each_number(call, TILES):
            _amx(call, name, I8(number), start, step)

    def model(call: Call) -> None:
        builder = call.builder
        with _each_row(builder) as row:
            start = builder.gep(call.values[3], [builder.mul(row, call.integer(4))])
            places = (
                builder.bitcast(start, ROW.as_pointer()),
                _model_row(call, call.integer(2), row),
            )
            source, target = places if loads else places[::-1]
            builder.store(builder.load(source, align=4), target, align=4)

    return _either(instruction, real, model)


@defines(words.load_tile)
def _load_tile(instruction: SettingType, model: Any, tile: Any, source: Any, step: Any) -> Found:
    return _moving(instruction, "tileloadd64", loads=True)


@defines(words.store_tile)
def _store_tile(instruction: SettingType, model: Any, tile: Any, target: Any, step: Any) -> Found:
    return _moving(instruction, "tilestored64", loads=False)


@defines(words.multiply_tiles)
def _multiply_tiles(instruction: SettingType, model: Any, tile: Any) -> Found:
    name = instruction.value.split()[0]

    def real(call: Call) -> None:
        for number in _each_number(call, 4):
            _amx(call, name, I8(number), I8(4 + number // 2), I8(6 + number % 2))

    def modelled(call: Call) -> None:
        builder, number = call.builder, call.integer(2)
        source = builder.add(I64(4), builder.lshr(number, I64(1)))
        weights = builder.add(I64(6), builder.and_(number, I64(1)))
        with _each_row(builder) as row:
            place = _model_row(call, number, row)
            totals = builder.load(place, align=4)
            lanes = call.split(builder.load(_model_row(call, source, row), align=4))
            factors = [
                (call.widen(lane, SIDE), builder.load(_model_row(call, weights, I64(k)), align=4))
                for k, lane in enumerate(lanes)
            ]
            totals = MODELS[name]([Operands(call, totals, *pair) for pair in factors])
            builder.store(builder.bitcast(totals, ROW), place, align=4)

    return _either(instruction, real, modelled)


def _tdpbusd_model(steps: list[Operands]) -> Any:
    totals = steps[0].totals
    for o in steps:
        o.totals = totals
        totals = INSTRUCTIONS["vpdpbusd"][1](o)
    return totals


def _tdpbf16ps_model(steps: list[Operands]) -> Any:
    """The first and the second numbers of the lanes are summed apart, each from zero."""
    sums = [ROW(None)] * 2
    for o in steps:
        sums = [o.fused(index, total) for index, total in enumerate(sums)]
    return o.flushed(o.builder.fadd(o.flushed(o.totals), o.flushed(o.builder.fadd(*sums))))


MODELS = {"tdpbusd": _tdpbusd_model, "tdpbf16ps": _tdpbf16ps_model}

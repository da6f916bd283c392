"""Code for `unroll`. LLVM does the unrolling, so Numba's slow front end sees the body once."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin

from numba_darknet.kernels import language
from numba_darknet.targets.lowering.arithmetic import Found
from numba_darknet.targets.lowering.memory import local_array
from numba_darknet.targets.lowering.numba_internals import next_item
from numba_darknet.targets.lowering.types import I64, Call, defines, give_model


class UnrollType(types.SimpleIteratorType):
    """Points at two words: the next index and the count."""

    llvm_type = I64.as_pointer()

    def __init__(self) -> None:
        super().__init__("Unroll", types.int64)


give_model(UnrollType)


@defines(language.unroll)
def _unroll(count: Any) -> Found:
    def emit(call: Call) -> Any:
        state = local_array(call.builder, I64, 2)
        call.builder.store(I64(0), state)
        call.builder.store(call.integer(0), call.builder.gep(state, [I64(1)]))
        return state

    return UnrollType(), emit


@lower_builtin("iternext", UnrollType)
def _next(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    # numba-cuda ignores code that seems to be Numba's own, as a decorated function does.
    return next_item(_advance)(context, builder, signature, values)


def _advance(context: Any, builder: Any, signature: Any, values: Any, result: Any) -> None:
    _mark_back_edges(builder, builder.block)
    state = values[0]
    index, count = builder.load(state), builder.load(builder.gep(state, [I64(1)]))
    result.set_valid(builder.icmp_signed("<", index, count))
    result.yield_(index)
    builder.store(builder.add(index, I64(1), flags=["nsw"]), state)


def _mark_back_edges(builder: Any, header: Any) -> None:
    """Tags the branches back to `header`, which Numba has yet to emit, as a loop to unroll."""
    module = builder.module
    loop = module.add_metadata(
        [ir.MetaDataString(module, f"{builder.function.name} {header.name}")]
    )
    # LLVM tells loops apart by a node that names itself first.
    loop.operands = loop, module.add_metadata([ir.MetaDataString(module, "llvm.loop.unroll.full")])
    terminate = builder._set_terminator
    # Blocks are named after bytecode offsets, and a long loop starts one instruction earlier.
    offset = header.name[1:]
    starts = {header.name, f"B{int(offset) - 2}"} if offset.isdigit() else {header.name}

    def tagging(instruction: Any) -> Any:
        if any(isinstance(to, ir.Block) and to.name in starts for to in instruction.operands):
            instruction.set_metadata("llvm.loop", loop)
        return terminate(instruction)

    builder._set_terminator = tagging

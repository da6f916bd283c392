"""Code for argument records, and the step from plain functions to one target's jitted ones."""

import operator
from collections.abc import Callable
from itertools import count
from types import FunctionType
from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_getattr_generic
from numba.core.typing.templates import AttributeTemplate, infer_getattr

from numba_darknet.kernels.language import DEVICE_FUNCTIONS, Width
from numba_darknet.kernels.records import Constant, Layout, word_count
from numba_darknet.targets.lowering.arithmetic import Found
from numba_darknet.targets.lowering.memory import Access
from numba_darknet.targets.lowering.types import (
    F32,
    I8,
    I32,
    I64,
    Call,
    KernelType,
    PointerType,
    SettingType,
    VecType,
    defines,
    give_model,
    widest,
)

GLOBAL_ADDRESS_SPACE = 1


class RecordType(KernelType):
    """Points at a record's words. `members` maps a name to its offset, type and constant."""

    _serial = count()

    def __init__(self, layout: Layout, members: dict[str, tuple[int, Any, Any]]) -> None:
        self.layout, self.members = layout, members
        super().__init__(f"{layout.name}{next(self._serial)}", I64.as_pointer())


give_model(RecordType)


class Specialiser:
    """Turns `@device` functions and record layouts into what one target's `jit` understands."""

    def __init__(self, jit: Callable[[Callable[..., Any]], Any]) -> None:
        self._jit = jit
        self._jitted: dict[Callable[..., Any], Any] = {}
        self._records: dict[Layout, RecordType] = {}

    def function(self, source: Callable[..., Any]) -> Any:
        """`source` jitted: the same code object, whose `@device` callees are jitted alike."""
        if source not in self._jitted:
            scope = dict(source.__globals__)
            for name in source.__code__.co_names:
                if isinstance(scope.get(name), FunctionType) and scope[name] in DEVICE_FUNCTIONS:
                    scope[name] = self.function(scope[name])
            twin = FunctionType(source.__code__, scope, source.__name__, source.__defaults__)
            self._jitted[source] = self._jit(twin)
        return self._jitted[source]

    def record(self, layout: Layout) -> RecordType:
        if layout not in self._records:
            members, offset = {}, 0
            for name, kind in layout.fields:
                constant = kind.value if isinstance(kind, Constant) else None
                members[name] = offset, self._member(kind), constant
                offset += word_count(kind)
            self._records[layout] = RecordType(layout, members)
        return self._records[layout]

    def _member(self, kind: type | Constant | Layout) -> Any:
        if isinstance(kind, Layout):
            return self.record(kind)
        if not isinstance(kind, Constant):
            return (
                types.int64 if kind is int else VecType(1) if kind is float else PointerType(kind)
            )
        if isinstance(kind.value, bool):
            return types.boolean
        if isinstance(kind.value, int):
            return types.int64
        if isinstance(kind.value, Width | str):
            return SettingType(kind.value)
        return self.function(kind.value)._numba_type_


@infer_getattr
class _RecordAttributes(AttributeTemplate):
    key = RecordType

    def generic_resolve(self, record: RecordType, name: str) -> Any:
        return record.members[name][1] if name in record.members else None


@lower_getattr_generic(RecordType)
def _member(context: Any, builder: Any, record: RecordType, words: Any, name: str) -> Any:
    offset, kind, constant = record.members[name]
    if isinstance(constant, int):
        return context.get_constant(kind, constant)
    if constant is not None:
        return I8(0) if isinstance(kind, SettingType) else context.get_dummy_value()
    address = builder.gep(words, [I32(offset)], inbounds=True)
    if isinstance(kind, RecordType):
        return address
    word = builder.load(address)
    if isinstance(kind, PointerType) and Call(context, builder, [], []).on_cuda:
        # Else each access would have to find out which of a GPU's memories it means.
        pointer = builder.inttoptr(word, kind.llvm_type.pointee.as_pointer(GLOBAL_ADDRESS_SPACE))
        return builder.addrspacecast(pointer, kind.llvm_type)
    if isinstance(kind, PointerType):
        return builder.inttoptr(word, kind.llvm_type)
    return builder.bitcast(builder.trunc(word, I32), F32) if kind == VecType(1) else word


def _pixel_access(call: Call) -> Access:
    """`tensor[pixel, channel]` is `tensor.data[pixel * tensor.step + channel]`."""
    context, builder = call.context, call.builder
    index = Call(context, builder, call.kinds[1], cgutils.unpack_tuple(builder, call.values[1]))
    data, step = (
        _member(context, builder, call.kinds[0], call.values[0], name) for name in ("data", "step")
    )
    pixel = builder.gep(data, [builder.mul(index.integer(0), step, flags=["nsw"])])
    kinds, values = [index.kinds[1], *call.kinds[2:]], [index.values[1], *call.values[2:]]
    return Access(Call(context, builder, kinds, values), pixel, 0)


@defines(operator.getitem, (RecordType, types.BaseTuple))
def _load_pixel(tensor: RecordType, index: Any) -> Found:
    return VecType(widest(index[1])), lambda call: _pixel_access(call).load()


@defines(operator.setitem, *[(RecordType, types.BaseTuple, v) for v in (types.Number, VecType)])
def _store_pixel(tensor: RecordType, index: Any, value: Any) -> Found | None:
    if widest(value) > widest(index[1]):
        return None
    return types.none, lambda call: _pixel_access(call).store(1)

"""The step from plain functions and record layouts to one target's jitted ones."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CellType, FunctionType, ModuleType
from typing import Any

from numba import types

from numba_darknet.errors import DarknetError
from numba_darknet.kernels.language import Floats, Width
from numba_darknet.kernels.records import Constant, Layout, word_count
from numba_darknet.kernels.source import is_device, is_ours, mistake, place_of, references
from numba_darknet.targets.cache import Variant
from numba_darknet.targets.lowering.mistakes import explained
from numba_darknet.targets.lowering.numba_internals import (
    Compiled,
    Jit,
    around_compiling,
    stores,
    type_of,
)
from numba_darknet.targets.lowering.records import RecordType
from numba_darknet.targets.lowering.types import PointerType, SettingType, VecType


class Specialiser:
    def __init__(self, jit: Jit) -> None:
        self._jit = jit
        self._jitted: dict[Callable[..., Any], Any] = {}
        self._records: dict[Layout, RecordType] = {}
        self._latest: Callable[..., Any] | None = None  # of the plugins' functions to be compiled

    def compiled(self, variant: Variant) -> Compiled:
        """The IR of `entry(job, item, scratch)`."""
        self._latest = None
        try:
            kinds = self.record(variant.layout), types.int64, PointerType(Floats)
            return Compiled(self.function(variant.entry), kinds)
        except DarknetError:
            raise
        except Exception as error:
            if self._latest is None:
                raise
            raise explained(error, self._latest) from None

    def function(self, source: Callable[..., Any]) -> Any:
        """`source` jitted: the same code object, whose `@device` callees are jitted alike."""
        if source not in self._jitted:
            scope, code = self._scope(source), source.__code__
            cells = tuple(CellType(scope[name]) for name in code.co_freevars)
            twin = FunctionType(code, scope, source.__name__, source.__defaults__, cells)
            self._jitted[source] = self._jit(twin)
            if not is_ours(source):
                around_compiling(self._jitted[source], lambda: self._explaining(source))
        return self._jitted[source]

    def _scope(self, source: Callable[..., Any]) -> dict[str, Any]:
        """Globals with just what the function names. Each module in them is a stand-in."""
        scope = {"__name__": source.__module__}
        for (*modules, name), value in references(source).items():
            holder: dict[str, Any] = scope
            for module in modules:
                holder = vars(holder.setdefault(module, ModuleType(module)))
            holder[name] = self.function(value) if is_device(value) else value
        return scope

    @contextmanager
    def _explaining(self, source: Callable[..., Any]) -> Iterator[None]:
        try:
            yield
        except DarknetError:
            raise
        except Exception as error:
            raise explained(error, source) from None
        self._latest = source
        for kind, line in stores(self._jitted[source]):
            if isinstance(kind, RecordType) and kind.layout.name == "Deposit":
                raise mistake(
                    place_of(source, line),
                    "this would overwrite what other layers have added to the input's delta.",
                    "Write deposit(delta, pixel.at, c, value).",
                )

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
        return type_of(self.function(kind.value))

"""All that the package uses of Numba beyond its documented interface.

The documented part is `njit`, `cuda.jit`, `numba.types` and `numba.extending`. A new Numba release
can change the rest, and this file is then the one to mend.
"""

import re
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import CodeType, SimpleNamespace
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from numba import njit
from numba.core.cgutils import alloca_once, unpack_tuple
from numba.core.codegen import CodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.imputils import RefType, iternext_impl, lower_getattr_generic
from numba.core.typing.templates import (
    AbstractTemplate,
    AttributeTemplate,
    infer,
    infer_getattr,
    infer_global,
)

__all__ = [
    "AbstractTemplate",
    "AttributeTemplate",
    "alloca_once",
    "infer",
    "infer_getattr",
    "infer_global",
    "lower_getattr_generic",
    "unpack_tuple",
]

Jit = Callable[[Callable[..., Any]], Any]
# These look for closures, arrays and overloads, which the kernel language does not have.
IDLE_PASSES = {"inline_closure_likes", "inline_overloads", "nopython_rewrites", "with_lifting"}


class IrLibrary(CodeLibrary):
    """Keeps a function's IR and its callees' libraries, and makes no machine code."""

    def __init__(self, codegen: Any, name: str) -> None:
        super().__init__(codegen, name)
        self.modules: list[Any] = []
        self.callees: list[IrLibrary] = []

    @property
    def codegen(self) -> Any:
        return SimpleNamespace(set_env=lambda name, environment: None)

    def add_ir_module(self, module: Any) -> None:
        self.modules.append(llvm.parse_assembly(str(module)))

    def add_linking_library(self, library: Any) -> None:
        if isinstance(library, IrLibrary) and library not in self.callees:
            self.callees.append(library)

    def with_callees(self, found: dict["IrLibrary", None]) -> dict["IrLibrary", None]:
        found[self] = None
        for callee in self.callees:
            if callee not in found:
                callee.with_callees(found)
        return found

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    def finalize(self) -> None:
        self._finalized = True

    def get_function(self, name: str) -> Any:
        return self.modules[0].get_function(name)

    def get_llvm_str(self) -> str:
        return "\n".join(map(str, self.modules))

    def get_asm_str(self) -> str:
        raise TypeError("only whole kernels have machine code")


def cpu_jit(**context_attributes: Any) -> Jit:
    """An `njit` that stops at LLVM IR. The attributes are set on each function's context."""

    class IrCompiler(Compiler):
        def __init__(self, typing_context: Any, target_context: Any, _: Any, *others: Any) -> None:
            library = IrLibrary(target_context.codegen(), "kernel")
            super().__init__(typing_context, target_context, library, *others)
            vars(self.state.targetctx).update(context_attributes)  # it is this function's own copy

        def define_pipelines(self) -> list[Any]:
            (pipeline,) = super().define_pipelines()
            pipeline.passes = [step for step in pipeline.passes if step[0]._name not in IDLE_PASSES]
            pipeline.finalize()
            return [pipeline]

    jit: Jit = njit(
        pipeline_class=IrCompiler,
        forceinline=True,
        error_model="numpy",
        boundscheck=False,
        no_cpython_wrapper=True,
        no_cfunc_wrapper=True,
        _nrt=False,
    )
    return jit


def cuda_jit(capability: tuple[int, int]) -> Jit:
    """A `cuda.jit` of device functions that needs no driver."""
    from numba import cuda
    from numba.cuda.compiler import compile_cuda

    def jit(function: Callable[..., Any]) -> Any:
        dispatcher = cuda.jit(device=True, forceinline=True)(function)

        def compile_device(kinds: tuple[Any, ...], return_type: Any = None) -> Any:
            """Numba's own would ask the driver for an architecture, which the IR does not need."""
            if kinds not in dispatcher.overloads:
                with lent_row_stack():
                    result = compile_cuda(function, None, kinds, forceinline=True, cc=capability)
                # So that NVVM drops the function once it is inlined.
                result.library.get_function(result.fndesc.llvm_func_name).linkage = "linkonce_odr"
                dispatcher.overloads[kinds] = result
                context = result.target_context
                context.insert_user_function(result.entry_point, result.fndesc, [result.library])
            return dispatcher.overloads[kinds]

        dispatcher.compile_device = compile_device
        return dispatcher

    return jit


@contextmanager
def lent_row_stack() -> Iterator[None]:
    """NumPy 2.5 dropped this name, which numba-cuda looks up when it first compiles."""
    with global_compiler_lock:
        if is_lent := not hasattr(np, "row_stack"):
            vars(np)["row_stack"] = np.vstack
        try:
            yield
        finally:
            if is_lent:
                del vars(np)["row_stack"]


def nvvm() -> Any:
    """numba-cuda's binding of NVIDIA's compiler."""
    from numba.cuda.cudadrv import nvvm

    return nvvm


class Compiled:
    """A jitted function's IR for one list of argument types."""

    def __init__(self, dispatcher: Any, kinds: tuple[Any, ...]) -> None:
        self.kinds, self._on_cuda = kinds, hasattr(dispatcher, "compile_device")
        getattr(dispatcher, _compiling_method(dispatcher))(kinds)
        self._result = dispatcher.overloads[kinds]
        self.context, self.return_type = self._result.target_context, self._result.fndesc.restype

    def new_module(self) -> Any:
        return self.context.create_module("wrapper")

    def call(self, builder: Any, values: Sequence[Any]) -> Any:
        """Emits a call of the function, and returns its result."""
        description = self._result.fndesc
        if self._on_cuda:
            callee, convention = description.declare_function(builder.module), description.call_conv
        else:
            callee = self.context.declare_function(builder.module, description)
            convention = self.context.call_conv
        types = description.restype, description.argtypes
        return convention.call_function(builder, callee, *types, values)[1]

    def modules(self) -> list[Any]:
        """The IR of the function and of its callees: text for CUDA, and else LLVM's modules."""
        library = self._result.library
        if self._on_cuda:
            return list(library.llvm_strs)
        return [module for one in library.with_callees({}) for module in one.modules]


def _compiling_method(dispatcher: Any) -> str:
    return "compile_device" if hasattr(dispatcher, "compile_device") else "compile"


def type_of(dispatcher: Any) -> Any:
    return dispatcher._numba_type_


def around_compiling(dispatcher: Any, surround: Callable[[], Any]) -> None:
    """Each request to compile the function runs inside the context manager that is given."""
    method = _compiling_method(dispatcher)
    plain = getattr(dispatcher, method)

    def surrounded(*arguments: Any) -> Any:
        with surround():
            return plain(*arguments)

    setattr(dispatcher, method, surrounded)


def stores(dispatcher: Any) -> Iterator[tuple[Any, int]]:
    """For each `x[...] = ...` that has been compiled: the type of x, and the line."""
    for result in dispatcher.overloads.values():
        for statement, signature in result.type_annotation.calltypes.items():
            if type(statement).__name__ in ("SetItem", "StaticSetItem"):
                yield signature.args[0], statement.loc.line


def failing_line(error: BaseException, code: CodeType) -> int | None:
    """The line of `code` that Numba was working on."""
    if found := re.search(rf"During: .* at {re.escape(code.co_filename)} \((\d+)\)", str(error)):
        return int(found[1])
    places = [getattr(error, "loc", None)]
    for frame, _ in reversed(list(traceback.walk_tb(error.__traceback__))):
        places.append(getattr(frame.f_locals.get("self"), "loc", None))
    own = (place for place in places if getattr(place, "filename", None) == code.co_filename)
    return next((place.line for place in own if place), None)


def next_item(advance: Callable[..., None]) -> Callable[..., Any]:
    """The code of `iternext`, from a function that fills in the result."""
    lower: Callable[..., Any] = iternext_impl(RefType.UNTRACKED)(advance)
    return lower

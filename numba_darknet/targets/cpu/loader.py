"""Makes kernels callable: from memory, else from the disk cache, else through the compiler."""

import ctypes
import os
import threading
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from numba_darknet.targets.cache import KernelCache, Variant
from numba_darknet.targets.cpu.machine import Machine, this_machine
from numba_darknet.targets.progress import while_compiling

COMPILER_MODULES = "codegen", "instructions", "word_code"
PREFIX = "nd_"  # of a kernel's symbol, before its cache key
# Calls through ctypes release the GIL.
NativeKernel = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, ctypes.c_void_p)


class Loader:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        description = f"{machine.triple} {machine.name} {machine.features}"
        compiler = [Path(__file__).with_name(f"{name}.py") for name in COMPILER_MODULES]
        self._cache = KernelCache("cpu", description, compiler)
        self._addresses: dict[Variant, int] = {}
        self._symbols: dict[str, int] = {}
        self._engine = _immortal_engine(machine)
        self._renew_lock()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._renew_lock)

    def _renew_lock(self) -> None:
        self._lock = threading.Lock()

    def addresses(self, variants: Iterable[Variant]) -> list[int]:
        """Where each variant's machine code starts."""
        wanted = list(variants)
        if any(variant not in self._addresses for variant in wanted):
            with self._lock:
                self._load({variant for variant in wanted if variant not in self._addresses})
        return [self._addresses[variant] for variant in wanted]

    def _load(self, variants: set[Variant]) -> None:
        keys = {variant: self._cache.key(variant) for variant in variants}
        missing = {}
        for variant, key in keys.items():
            if key not in self._symbols:
                if (code := self._cache.load(key)) is None:
                    missing[f"{PREFIX}{key}"] = variant
                else:
                    self._link(key, code)
        if missing:
            self._compile(missing)
        self._addresses |= {variant: self._symbols[key] for variant, key in keys.items()}

    def _compile(self, missing: dict[str, Variant]) -> None:
        from numba_darknet.targets.cpu.compilers import compile_all

        compiled = compile_all(list(missing.items()), self._machine)
        for symbol, code in while_compiling(compiled, len(missing), "CPU"):
            key = symbol.removeprefix(PREFIX)
            self._cache.store(key, code)
            self._link(key, code)

    def _link(self, key: str, code: bytes) -> None:
        import llvmlite.binding as llvm

        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()
        self._symbols[key] = self._engine.get_function_address(f"{PREFIX}{key}")


def _immortal_engine(machine: Machine) -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    target_machine = llvm.Target.from_triple(machine.triple).create_target_machine(jit=True)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target_machine)
    keep_for_ever(engine)
    return engine


def keep_for_ever(thing: object) -> None:
    """Idle workers may still be in native code while the interpreter shuts down."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(thing))


@cache
def loader() -> Loader:
    return Loader(this_machine())

"""From a kernel's Python source to an object file: `njit` makes LLVM IR, LLVM the rest.

Left alone, Numba optimises and assembles every function on its own, and again inside each caller.
Here it only collects IR, and each kernel is optimised once, as a whole.
"""

from types import SimpleNamespace
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir
from numba import njit, types
from numba.core.codegen import CodeLibrary
from numba.core.compiler import Compiler

from numba_darknet.kernels.language import Floats, Words
from numba_darknet.targets.cache import Variant
from numba_darknet.targets.cpu import words
from numba_darknet.targets.cpu.machine import Machine
from numba_darknet.targets.lowering.arithmetic import Found
from numba_darknet.targets.lowering.memory import local_array
from numba_darknet.targets.lowering.records import Specialiser
from numba_darknet.targets.lowering.types import F32, I8, I32, I64, Call, PointerType, defines

VOID = ir.VoidType()
KERNEL = ir.FunctionType(VOID, [I64.as_pointer(), I64, F32.as_pointer()])
# These look for closures, arrays and overloads, which the kernel language does not have.
IDLE_PASSES = {"inline_closure_likes", "inline_overloads", "nopython_rewrites", "with_lifting"}
X86_FLUSH_BITS, ARM_FLUSH_BIT = 0x8040, 1 << 24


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


class IrCompiler(Compiler):
    def __init__(self, typing_context: Any, target_context: Any, _: Any, *others: Any) -> None:
        library = IrLibrary(target_context.codegen(), "kernel")
        super().__init__(typing_context, target_context, library, *others)

    def define_pipelines(self) -> list[Any]:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [step for step in pipeline.passes if step[0]._name not in IDLE_PASSES]
        pipeline.finalize()
        return [pipeline]


jit = njit(
    pipeline_class=IrCompiler,
    forceinline=True,
    error_model="numpy",
    boundscheck=False,
    no_cpython_wrapper=True,
    no_cfunc_wrapper=True,
    _nrt=False,
)
specialiser = Specialiser(jit)


def optimised_module(variant: Variant, symbol: str, target_machine: Any) -> Any:
    """A module whose one function is `void symbol(int64 *words, int64 item, float *scratch)`."""
    dispatcher = specialiser.function(variant.entry)
    kinds = specialiser.record(variant.layout), types.int64, PointerType(Floats)
    dispatcher.compile(kinds)
    compiled = dispatcher.overloads[kinds]

    module = llvm.parse_assembly(str(_wrapper(compiled, symbol, variant.layout.words)))
    for library in compiled.library.with_callees({}):
        for part in library.modules:
            module.link_in(part, preserve=True)
    module.triple, module.data_layout = target_machine.triple, str(target_machine.target_data)
    for value in *module.functions, *module.global_variables:
        if not value.is_declaration and value.name != symbol:
            value.linkage = "internal"

    # The vectors and the unrolling are explicit; LLVM's own would only cost time and size.
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_unrolling = False
    builder = llvm.create_pass_builder(target_machine, tuning)
    builder.getModulePassManager().run(module, builder)
    for function in module.functions:
        if function.is_declaration and not function.name.startswith("llvm."):
            raise TypeError(f"{variant.entry.__name__} needs {function.name}, which is no kernel")
    return module


def target_machine_for(machine: Machine) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    features = machine.features
    if machine.width.lanes == 16:  # else LLVM may split vectors in two on Intel's processors
        features += ",-prefer-256-bit"
    return llvm.Target.from_triple(machine.triple).create_target_machine(
        cpu=machine.name, features=features, opt=2, codemodel="jitdefault", jit=True
    )


def compile_object(variant: Variant, symbol: str, machine: Machine) -> bytes:
    target_machine = target_machine_for(machine)
    return bytes(target_machine.emit_object(optimised_module(variant, symbol, target_machine)))


def _wrapper(compiled: Any, symbol: str, word_count: int) -> Any:
    context, description = compiled.target_context, compiled.fndesc
    module = context.create_module("wrapper")
    function = ir.Function(module, KERNEL, symbol)
    function.attributes.add("nounwind")
    builder = ir.IRBuilder(function.append_basic_block())
    record, item, scratch = function.args
    # A private copy cannot be overwritten by the kernel's stores, so its words stay in registers.
    copy = local_array(builder, I64, word_count)
    for index in range(word_count):
        word = builder.load(builder.gep(record, [I32(index)]))
        builder.store(word, builder.gep(copy, [I32(index)]))
    entry = context.declare_function(module, description)
    arguments = [copy, item, scratch]
    context.call_conv.call_function(
        builder, entry, description.restype, description.argtypes, arguments
    )
    builder.ret_void()
    return module


def _on_x86(call: Call) -> bool:
    return bool(call.builder.module.triple.startswith("x86"))


def _on_arm(call: Call) -> bool:
    return bool(call.builder.module.triple.startswith(("aarch64", "arm64")))


@defines(words.fetch_add)
def _fetch_add(counter: Any, amount: Any) -> Found:
    return types.int64, lambda call: call.builder.atomic_rmw(
        "add", call.values[0], call.integer(1), "seq_cst"
    )


@defines(words.peek)
def _peek(counter: Any) -> Found:
    return types.int64, lambda call: call.builder.load_atomic(call.values[0], "acquire", 8)


@defines(words.pause)
def _pause() -> Found:
    def emit(call: Call) -> None:
        if _on_x86(call):
            call.intrinsic("llvm.x86.sse2.pause", VOID)
        elif _on_arm(call):
            call.intrinsic("llvm.aarch64.isb", VOID, I32(15))

    return types.none, emit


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


def _set_float_mode(call: Call, mode: Any) -> None:
    if _on_x86(call):
        slot = local_array(call.builder, I32, 1)
        call.builder.store(call.builder.trunc(mode, I32), slot)
        call.intrinsic("llvm.x86.sse.ldmxcsr", VOID, slot)
    elif _on_arm(call):
        call.intrinsic("llvm.aarch64.set.fpcr", VOID, mode)


@defines(words.flush_denormals)
def _flush_denormals() -> Found:
    def emit(call: Call) -> Any:
        mode, bits = I64(0), 0
        if _on_x86(call):
            slot = local_array(call.builder, I32, 1)
            call.intrinsic("llvm.x86.sse.stmxcsr", VOID, slot)
            mode, bits = call.builder.zext(call.builder.load(slot), I64), X86_FLUSH_BITS
        elif _on_arm(call):
            mode, bits = call.intrinsic("llvm.aarch64.get.fpcr", I64), ARM_FLUSH_BIT
        _set_float_mode(call, call.builder.or_(mode, I64(bits)))
        return mode

    return types.int64, emit


@defines(words.restore_float_mode)
def _restore_float_mode(mode: Any) -> Found:
    return types.none, lambda call: _set_float_mode(call, call.integer(0))


@defines(words.ticks)
def _ticks() -> Found:
    # Arm's cycle counter is closed to user programs.
    return types.int64, lambda call: call.intrinsic(
        "llvm.readcyclecounter" if _on_x86(call) else "llvm.readsteadycounter", I64
    )

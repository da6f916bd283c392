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

from numba_darknet.kernels.language import Floats
from numba_darknet.targets.cache import Variant
from numba_darknet.targets.cpu.instructions import instructions_for
from numba_darknet.targets.cpu.machine import Machine
from numba_darknet.targets.cpu.word_code import KERNEL
from numba_darknet.targets.lowering.memory import local_array
from numba_darknet.targets.lowering.records import Specialiser
from numba_darknet.targets.lowering.types import I32, I64, PointerType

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


def optimised_module(variant: Variant, symbol: str, machine: Machine, target_machine: Any) -> Any:
    """A module whose one function is `void symbol(int64 *words, int64 item, float *scratch)`."""
    dispatcher = specialiser.function(variant.entry)
    kinds = specialiser.record(variant.layout), types.int64, PointerType(Floats)
    dispatcher.compile(kinds)
    compiled = dispatcher.overloads[kinds]

    module = llvm.parse_assembly(str(_wrapper(compiled, symbol, variant.layout.words)))
    for library in compiled.library.with_callees({}):
        for part in library.modules:
            module.link_in(part, preserve=True)
    module.link_in(llvm.parse_assembly(instructions_for(machine)))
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
    return bytes(
        target_machine.emit_object(optimised_module(variant, symbol, machine, target_machine))
    )


def assembly(variant: Variant, machine: Machine) -> str:
    target_machine = target_machine_for(machine)
    module = optimised_module(variant, variant.entry.__name__, machine, target_machine)
    return str(target_machine.emit_assembly(module))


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

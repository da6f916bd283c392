"""From a kernel's Python source to an object file: `njit` makes LLVM IR, LLVM the rest.

Left alone, Numba optimises and assembles every function on its own, and again inside each caller.
Here it only collects IR, and each kernel is optimised once, as a whole.
"""

from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir

from numba_darknet.targets.cache import Variant
from numba_darknet.targets.cpu.instructions import instructions_for
from numba_darknet.targets.cpu.machine import Machine
from numba_darknet.targets.cpu.word_code import KERNEL
from numba_darknet.targets.lowering.memory import local_array
from numba_darknet.targets.lowering.numba_internals import Compiled, cpu_jit
from numba_darknet.targets.lowering.specialiser import Specialiser
from numba_darknet.targets.lowering.types import I32, I64

specialiser = Specialiser(cpu_jit())


def optimised_module(variant: Variant, symbol: str, machine: Machine, target_machine: Any) -> Any:
    """A module whose one function is `void symbol(int64 *words, int64 item, float *scratch)`."""
    compiled = specialiser.compiled(variant)
    module = llvm.parse_assembly(str(_wrapper(compiled, symbol, variant.layout.words)))
    for part in compiled.modules():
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


def _wrapper(compiled: Compiled, symbol: str, word_count: int) -> Any:
    module = compiled.new_module()
    function = ir.Function(module, KERNEL, symbol)
    function.attributes.add("nounwind")
    builder = ir.IRBuilder(function.append_basic_block())
    record, item, scratch = function.args
    # A private copy cannot be overwritten by the kernel's stores, so its words stay in registers.
    copy = local_array(builder, I64, word_count)
    for index in range(word_count):
        word = builder.load(builder.gep(record, [I32(index)]))
        builder.store(word, builder.gep(copy, [I32(index)]))
    compiled.call(builder, [copy, item, scratch])
    builder.ret_void()
    return module

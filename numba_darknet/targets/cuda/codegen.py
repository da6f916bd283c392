"""From a kernel's Python source to a cubin, with neither a GPU nor a driver.

`cuda.jit` makes NVVM IR, NVVM makes PTX, and nvJitLink assembles that for one kind of GPU.
"""

import re
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from cuda.bindings import nvjitlink
from llvmlite import ir
from numba import cuda, types
from numba.core.compiler_lock import global_compiler_lock
from numba.cuda.compiler import compile_cuda
from numba.cuda.cudadrv import nvvm

from numba_darknet.kernels.language import Floats
from numba_darknet.targets.cache import Variant
from numba_darknet.targets.cuda import instructions  # noqa: F401 (it registers CUDA's words)
from numba_darknet.targets.cuda.binaries import SYMBOL
from numba_darknet.targets.cuda.chip import OLDEST, OLDEST_WITH_TENSOR_CORES
from numba_darknet.targets.cuda.words import THREADS
from numba_darknet.targets.lowering.memory import local_array
from numba_darknet.targets.lowering.records import Specialiser
from numba_darknet.targets.lowering.types import F32, I32, I64, Call, PointerType

SHARED_ADDRESS_SPACE = 3


class Assembled(NamedTuple):
    cubin: bytes
    registers: int
    stack_bytes: int  # spilled registers, and arrays that did not become registers


def _jit(function: Callable[..., Any]) -> Any:
    dispatcher = cuda.jit(device=True, forceinline=True)(function)

    def compile_device(kinds: tuple[Any, ...], return_type: Any = None) -> Any:
        """Numba's own would ask the driver for an architecture, which the IR does not depend on."""
        if kinds not in dispatcher.overloads:
            result = compile_cuda(function, None, kinds, forceinline=True, cc=divmod(OLDEST, 10))
            # So that NVVM drops the function once it is inlined.
            result.library.get_function(result.fndesc.llvm_func_name).linkage = "linkonce_odr"
            dispatcher.overloads[kinds] = result
            context = result.target_context
            context.insert_user_function(result.entry_point, result.fndesc, [result.library])
        return dispatcher.overloads[kinds]

    dispatcher.compile_device = compile_device
    return dispatcher


specialiser = Specialiser(_jit)


def lowered(variant: Variant) -> Any:
    """Numba's result for the entry function, whose library holds its callees too."""
    kinds = specialiser.record(variant.layout), types.int64, PointerType(Floats)
    # NumPy 2.5 dropped this name, which numba-cuda looks up when it first compiles.
    with global_compiler_lock:
        if is_lent := not hasattr(np, "row_stack"):
            vars(np)["row_stack"] = np.vstack
        try:
            return specialiser.function(variant.entry).compile_device(kinds)
        finally:
            if is_lent:
                del vars(np)["row_stack"]


@cache
def compile_ptx(variant: Variant) -> str:
    """A kernel whose one parameter is the job's words. It suits every GPU that can run it."""
    compiled = lowered(variant)
    modules = [str(_wrapper(compiled, variant.layout.words)), *compiled.library.llvm_strs]
    for architecture in OLDEST, OLDEST_WITH_TENSOR_CORES:
        ptx: str = nvvm.compile_ir(modules, arch=f"compute_{architecture}", opt=3).decode()
        if "mma.sync" not in ptx:
            break
    return ptx.rstrip("\0")


def assemble(ptx: str, architecture: int) -> Assembled:
    options = [f"-arch=sm_{architecture}", "-Xptxas=-v", "-no-cache"]
    linker = nvjitlink.create(len(options), options)
    try:
        nvjitlink.add_data(linker, nvjitlink.InputType.PTX, ptx.encode(), len(ptx), SYMBOL)
        nvjitlink.complete(linker)
        cubin, log = (_output(linker, name) for name in ("linked_cubin", "info_log"))
    except nvjitlink.nvJitLinkError as error:
        reason = _output(linker, "error_log").decode(errors="replace").strip("\0\n")
        raise RuntimeError(f"a kernel does not assemble for sm_{architecture}: {reason}") from error
    finally:
        nvjitlink.destroy(linker)
    registers, stack = (
        max(map(int, re.findall(pattern, log)), default=-1)
        for pattern in (rb"Used (\d+) registers", rb"(\d+) bytes stack frame")
    )
    return Assembled(cubin, registers, stack)


def _output(linker: int, name: str) -> bytes:
    buffer = bytearray(getattr(nvjitlink, f"get_{name}_size")(linker))
    getattr(nvjitlink, f"get_{name}")(linker, buffer)
    return bytes(buffer)


def _wrapper(compiled: Any, word_count: int) -> Any:
    context, description = compiled.target_context, compiled.fndesc
    module = context.create_module("wrapper")
    signature = ir.FunctionType(ir.VoidType(), [ir.ArrayType(I64, word_count)])
    function = ir.Function(module, signature, SYMBOL)
    builder = ir.IRBuilder(function.append_basic_block())

    job = local_array(builder, I64, word_count)
    for index in range(word_count):
        builder.store(
            builder.extract_value(function.args[0], index), builder.gep(job, [I32(index)])
        )
    block = Call(context, builder, [], []).intrinsic("llvm.nvvm.read.ptx.sreg.ctaid.x", I32)
    # An external array of no length is the shared memory whose size a launch gives.
    memory = ir.GlobalVariable(module, ir.ArrayType(F32, 0), "shared", SHARED_ADDRESS_SPACE)
    memory.linkage, memory.align = "external", 16
    shared = builder.addrspacecast(builder.gep(memory, [I32(0), I32(0)]), F32.as_pointer())

    entry = description.declare_function(module)
    arguments = [job, builder.zext(block, I64), shared]
    description.call_conv.call_function(
        builder, entry, description.restype, description.argtypes, arguments
    )
    builder.ret_void()
    nvvm.set_cuda_kernel(function)
    nvvm.set_launch_bounds(function, (THREADS, 1))
    return module

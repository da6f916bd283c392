"""The few instructions that differ between processors, as LLVM functions that kernels link to."""

from numba_darknet.targets.cpu.machine import Machine

_X86 = """
define void @nd_pause() alwaysinline {
  call void @llvm.x86.sse2.pause()
  ret void
}
define i64 @nd_flush_denormals() alwaysinline {
  %slot = alloca i32
  call void @llvm.x86.sse.stmxcsr(ptr %slot)
  %word = load i32, ptr %slot
  %mode = zext i32 %word to i64
  %flushing = or i64 %mode, u0x8040
  call void @nd_set_float_mode(i64 %flushing)
  ret i64 %mode
}
define void @nd_set_float_mode(i64 %mode) alwaysinline {
  %slot = alloca i32
  %word = trunc i64 %mode to i32
  store i32 %word, ptr %slot
  call void @llvm.x86.sse.ldmxcsr(ptr %slot)
  ret void
}
define i64 @nd_ticks() alwaysinline {
  %now = call i64 @llvm.readcyclecounter()
  ret i64 %now
}
"""

# Arm's cycle counter is closed to user programs; its virtual timer is not.
_ARM = """
define void @nd_pause() alwaysinline {
  call void @llvm.aarch64.isb(i32 15)
  ret void
}
define i64 @nd_flush_denormals() alwaysinline {
  %mode = call i64 @llvm.aarch64.get.fpcr()
  %flushing = or i64 %mode, u0x1000000
  call void @llvm.aarch64.set.fpcr(i64 %flushing)
  ret i64 %mode
}
define void @nd_set_float_mode(i64 %mode) alwaysinline {
  call void @llvm.aarch64.set.fpcr(i64 %mode)
  ret void
}
define i64 @nd_ticks() alwaysinline {
  %now = call i64 @llvm.read_volatile_register.i64(metadata !{!"cntvct_el0"})
  ret i64 %now
}
"""

_OTHER = """
define void @nd_pause() alwaysinline { ret void }
define i64 @nd_flush_denormals() alwaysinline { ret i64 0 }
define void @nd_set_float_mode(i64 %mode) alwaysinline { ret void }
define i64 @nd_ticks() alwaysinline {
  %now = call i64 @llvm.readsteadycounter()
  ret i64 %now
}
"""


# To the nearest, and at a tie to the even one. A NaN that float32 arithmetic made stays a NaN.
_ROUND_TO_BF16 = """
define <N x i16> @nd_round_to_bf16_N(<N x float> %x) alwaysinline {
  %bits = bitcast <N x float> %x to <N x i32>
  %high = lshr <N x i32> %bits, splat (i32 16)
  %odd = and <N x i32> %high, splat (i32 1)
  %half = add <N x i32> %odd, splat (i32 32767)
  %sum = add <N x i32> %bits, %half
  %rounded = lshr <N x i32> %sum, splat (i32 16)
  %narrow = trunc <N x i32> %rounded to <N x i16>
  ret <N x i16> %narrow
}
"""
_CONVERT_TO_BF16 = """
define <N x i16> @nd_round_to_bf16_N(<N x float> %x) alwaysinline {
  %narrow = fptrunc <N x float> %x to <N x bfloat>
  %bits = bitcast <N x bfloat> %narrow to <N x i16>
  ret <N x i16> %bits
}
"""


def instructions_for(machine: Machine) -> str:
    converts = {"+avx512bf16", "+bf16"} & set(machine.features.split(","))
    rounding = _CONVERT_TO_BF16 if converts else _ROUND_TO_BF16
    text = "".join(rounding.replace("N", str(lanes)) for lanes in (4, 8, 16))
    if machine.triple.startswith("x86"):
        return text + _X86
    return text + (_ARM if machine.triple.startswith(("aarch64", "arm64")) else _OTHER)

"""NVIDIA's driver, called through ctypes. Every function here is in the driver for CUDA 12.0."""

import ctypes
import os
import sys
from collections.abc import Callable
from ctypes import POINTER, c_char_p, c_float, c_int, c_size_t, c_ubyte, c_uint, c_uint64, c_void_p
from typing import Any

from numba_darknet.errors import Place

LIBRARY = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"

# These have the names that cuda.h gives them.
CUDA_ERROR_OUT_OF_MEMORY = 2
CUDA_ERROR_STUB_LIBRARY = 34
CUDA_ERROR_NO_DEVICE = 100
CUDA_ERROR_NOT_READY = 600
CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT = 16
CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR = 75
CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR = 76
CU_STREAM_NON_BLOCKING = 1
CU_EVENT_DEFAULT = 0
CU_EVENT_DISABLE_TIMING = 2

Handle, DevicePointer = c_void_p, c_uint64


class KernelNode(ctypes.Structure):
    """CUDA_KERNEL_NODE_PARAMS_v2."""

    _fields_ = (
        ("func", Handle),
        *((f"{kind}Dim{axis}", c_uint) for kind in ("grid", "block") for axis in "XYZ"),
        ("sharedMemBytes", c_uint),
        ("kernelParams", POINTER(c_void_p)),
        ("extra", POINTER(c_void_p)),
        ("kern", Handle),
        ("ctx", Handle),
    )


NEW_NODE = POINTER(Handle), Handle, POINTER(Handle), c_size_t
PARAMETERS: dict[str, tuple[Any, ...]] = {
    "cuInit": (c_uint,),
    "cuDriverGetVersion": (POINTER(c_int),),
    "cuGetErrorString": (c_int, POINTER(c_char_p)),
    "cuDeviceGetCount": (POINTER(c_int),),
    "cuDeviceGet": (POINTER(c_int), c_int),
    "cuDeviceGetName": (c_void_p, c_int, c_int),
    "cuDeviceGetAttribute": (POINTER(c_int), c_int, c_int),
    "cuDevicePrimaryCtxRetain": (POINTER(Handle), c_int),
    "cuCtxPushCurrent_v2": (Handle,),
    "cuCtxPopCurrent_v2": (POINTER(Handle),),
    "cuMemGetInfo_v2": (POINTER(c_size_t), POINTER(c_size_t)),
    "cuMemAlloc_v2": (POINTER(DevicePointer), c_size_t),
    "cuMemFree_v2": (DevicePointer,),
    "cuMemHostAlloc": (POINTER(c_void_p), c_size_t, c_uint),
    "cuMemsetD8Async": (DevicePointer, c_ubyte, c_size_t, Handle),
    "cuMemcpyHtoDAsync_v2": (DevicePointer, c_void_p, c_size_t, Handle),
    "cuMemcpyDtoHAsync_v2": (c_void_p, DevicePointer, c_size_t, Handle),
    "cuMemcpyDtoDAsync_v2": (DevicePointer, DevicePointer, c_size_t, Handle),
    "cuStreamCreate": (POINTER(Handle), c_uint),
    "cuStreamQuery": (Handle,),
    "cuStreamSynchronize": (Handle,),
    "cuStreamWaitEvent": (Handle, Handle, c_uint),
    "cuEventCreate": (POINTER(Handle), c_uint),
    "cuEventRecord": (Handle, Handle),
    "cuEventQuery": (Handle,),
    "cuEventSynchronize": (Handle,),
    "cuEventElapsedTime": (POINTER(c_float), Handle, Handle),
    "cuEventDestroy_v2": (Handle,),
    "cuModuleLoadData": (POINTER(Handle), c_void_p),
    "cuModuleGetFunction": (POINTER(Handle), Handle, c_char_p),
    "cuGraphCreate": (POINTER(Handle), c_uint),
    "cuGraphAddKernelNode_v2": (*NEW_NODE, POINTER(KernelNode)),
    "cuGraphAddEventRecordNode": (*NEW_NODE, Handle),
    "cuGraphInstantiateWithFlags": (POINTER(Handle), Handle, c_uint64),
    "cuGraphLaunch": (Handle, Handle),
    "cuGraphDestroy": (Handle,),
    "cuGraphExecDestroy": (Handle,),
}


class DriverError(RuntimeError):
    def __init__(self, function: str, status: int, meaning: str) -> None:
        super().__init__(f"{function} failed: {meaning} (CUDA error {status})")
        self.status = status


class OutOfDeviceMemory(DriverError, MemoryError):
    pass


def load_library() -> Any:
    """Raises OSError where no driver is installed."""
    return ctypes.CDLL(LIBRARY)


class Driver:
    def __init__(self, library: Any) -> None:
        self._library, self._process = library, os.getpid()
        self._functions: dict[str, Callable[..., int]] = {}

    def status(self, name: str, *arguments: Any) -> int:
        # Looked up on first use, so that an old driver can still tell its version.
        if name not in self._functions:
            function = getattr(self._library, name)
            function.argtypes, function.restype = PARAMETERS[name], c_int
            self._functions[name] = function
        return self._functions[name](*arguments)

    def call(self, name: str, *arguments: Any) -> None:
        if os.getpid() != self._process:
            raise Place("device").error(
                "this process is a fork of one that had started CUDA, so it cannot use a GPU.",
                'Start workers with multiprocessing.get_context("spawn"), fork before the first '
                'network is loaded, or load with device="cpu".',
            )
        self._check(name, self.status(name, *arguments))

    def get(self, name: str, *arguments: Any) -> Any:
        """For functions whose first parameter points at their result."""
        result = PARAMETERS[name][0]._type_()
        self.call(name, ctypes.byref(result), *arguments)
        return result.value

    def is_done(self, query: str, handle: int) -> bool:
        status = self.status(query, handle)
        if status != CUDA_ERROR_NOT_READY:
            self._check(query, status)
        return status == 0

    def _check(self, name: str, status: int) -> None:
        if status:
            text = c_char_p()
            self.status("cuGetErrorString", status, ctypes.byref(text))
            kind = OutOfDeviceMemory if status == CUDA_ERROR_OUT_OF_MEMORY else DriverError
            raise kind(name, status, (text.value or b"unknown error").decode(errors="replace"))

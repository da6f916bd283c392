"""OpenCV's backends and targets, and the device that they mean here."""

from numba_darknet.errors import Place
from numba_darknet.inference.devices import open_for_inference
from numba_darknet.targets.base import Target

DNN_BACKEND_DEFAULT = 0
DNN_BACKEND_HALIDE = 1
DNN_BACKEND_INFERENCE_ENGINE = 2
DNN_BACKEND_OPENCV = 3
DNN_BACKEND_VKCOM = 4
DNN_BACKEND_CUDA = 5
DNN_BACKEND_WEBNN = 6
DNN_BACKEND_TIMVX = 7
DNN_BACKEND_CANN = 8

DNN_TARGET_CPU = 0
DNN_TARGET_OPENCL = 1
DNN_TARGET_OPENCL_FP16 = 2
DNN_TARGET_MYRIAD = 3
DNN_TARGET_VULKAN = 4
DNN_TARGET_FPGA = 5
DNN_TARGET_CUDA = 6
DNN_TARGET_CUDA_FP16 = 7
DNN_TARGET_HDDL = 8
DNN_TARGET_NPU = 9
DNN_TARGET_CPU_FP16 = 10

_DEVICES = {
    DNN_TARGET_CPU: ("cpu", "fp32"),
    DNN_TARGET_CPU_FP16: ("cpu", "half"),
    DNN_TARGET_CUDA: ("cuda", "fp32"),
    DNN_TARGET_CUDA_FP16: ("cuda", "fp16"),
}
# Where these are missing OpenCV, too, warns and goes on, so scripts ask for them on the off chance.
_OPTIONAL = {
    DNN_TARGET_OPENCL: "OpenCL",
    DNN_TARGET_OPENCL_FP16: "OpenCL",
}


def check_backend(backend: int) -> None:
    if backend not in range(DNN_BACKEND_CANN + 1):
        raise Place("setPreferableBackend").error(
            f"{backend!r} is not a backend.", "Use DNN_BACKEND_DEFAULT or DNN_BACKEND_CUDA."
        )


def open_choice(target: int) -> Target:
    place = Place("setPreferableTarget")
    if target in _OPTIONAL:
        place.warn(f"{_OPTIONAL[target]} is not supported; running on the CPU, in float32.")
        target = DNN_TARGET_CPU
    if target not in _DEVICES:
        raise place.error(
            f"target {target!r} is not supported.",
            "Use DNN_TARGET_CPU, DNN_TARGET_CUDA or DNN_TARGET_CUDA_FP16.",
        )
    device, precision = _DEVICES[target]
    return open_for_inference(device, None, precision, None)

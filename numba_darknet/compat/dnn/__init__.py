"""A stand-in for `cv2.dnn` on Darknet's files, with OpenCV 4's names, shapes and numbers.

It needs no OpenCV, and works beside any version of it.
"""

from numba_darknet.compat.dnn._blob import blobFromImage, blobFromImages
from numba_darknet.compat.dnn._boxes import NMSBoxes, NMSBoxesBatched
from numba_darknet.compat.dnn._choices import (
    DNN_BACKEND_CANN,
    DNN_BACKEND_CUDA,
    DNN_BACKEND_DEFAULT,
    DNN_BACKEND_HALIDE,
    DNN_BACKEND_INFERENCE_ENGINE,
    DNN_BACKEND_OPENCV,
    DNN_BACKEND_TIMVX,
    DNN_BACKEND_VKCOM,
    DNN_BACKEND_WEBNN,
    DNN_TARGET_CPU,
    DNN_TARGET_CPU_FP16,
    DNN_TARGET_CUDA,
    DNN_TARGET_CUDA_FP16,
    DNN_TARGET_FPGA,
    DNN_TARGET_HDDL,
    DNN_TARGET_MYRIAD,
    DNN_TARGET_NPU,
    DNN_TARGET_OPENCL,
    DNN_TARGET_OPENCL_FP16,
    DNN_TARGET_VULKAN,
)
from numba_darknet.compat.dnn._models import ClassificationModel, DetectionModel, Model
from numba_darknet.compat.dnn._net import Net
from numba_darknet.compat.dnn._reading import readNet, readNetFromDarknet

# The spellings of OpenCV's top level, as in cv2.dnn_DetectionModel.
dnn_ClassificationModel = ClassificationModel
dnn_DetectionModel = DetectionModel
dnn_Model = Model

__all__ = [
    "DNN_BACKEND_CANN",
    "DNN_BACKEND_CUDA",
    "DNN_BACKEND_DEFAULT",
    "DNN_BACKEND_HALIDE",
    "DNN_BACKEND_INFERENCE_ENGINE",
    "DNN_BACKEND_OPENCV",
    "DNN_BACKEND_TIMVX",
    "DNN_BACKEND_VKCOM",
    "DNN_BACKEND_WEBNN",
    "DNN_TARGET_CPU",
    "DNN_TARGET_CPU_FP16",
    "DNN_TARGET_CUDA",
    "DNN_TARGET_CUDA_FP16",
    "DNN_TARGET_FPGA",
    "DNN_TARGET_HDDL",
    "DNN_TARGET_MYRIAD",
    "DNN_TARGET_NPU",
    "DNN_TARGET_OPENCL",
    "DNN_TARGET_OPENCL_FP16",
    "DNN_TARGET_VULKAN",
    "ClassificationModel",
    "DetectionModel",
    "Model",
    "NMSBoxes",
    "NMSBoxesBatched",
    "Net",
    "blobFromImage",
    "blobFromImages",
    "dnn_ClassificationModel",
    "dnn_DetectionModel",
    "dnn_Model",
    "readNet",
    "readNetFromDarknet",
]

"""Running exported files with ONNX Runtime. Importing this skips the tests where that is absent."""

import os

import pytest

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")


def open_session(document):
    """`document` is the bytes of a file, which must also pass ONNX's own checker."""
    onnx.checker.check_model(document, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(document, options)


def run(document, x):
    return open_session(document).run(None, {"input": x})

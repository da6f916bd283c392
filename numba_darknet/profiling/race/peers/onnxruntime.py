"""ONNX Runtime's CPU provider, with all its graph optimisations."""

import os

from numba_darknet.export.onnx_file import INPUT_NAME
from numba_darknet.profiling.race.contest import Forward
from numba_darknet.profiling.race.peers import Job, require


def start(job: Job) -> Forward:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    runtime = require("onnxruntime")
    runtime.disable_telemetry_events()
    options = runtime.SessionOptions()
    options.intra_op_num_threads = job.threads
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_ENABLE_ALL
    session = runtime.InferenceSession(job.onnx(), options, providers=["CPUExecutionProvider"])
    names = [f"output_{index}" for index in job.outputs]
    return lambda x: session.run(names, {INPUT_NAME: x})

"""OpenVINO's CPU plugin in latency mode. Unless held to float32, it picks its own precision."""

import sys

from numba_darknet.profiling.race.contest import Array, Forward
from numba_darknet.profiling.race.peers import Job, require


def start(job: Job) -> Forward:
    # OpenVINO reports its import over the network, unless it finds this package missing.
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    core = require("openvino").Core()
    settings = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": job.threads,
        # Otherwise it uses one thread a core, however many it is given.
        "ENABLE_HYPER_THREADING": True,
    }
    if job.precision == "fp32":
        settings["INFERENCE_PRECISION_HINT"] = "f32"
    compiled = core.compile_model(core.read_model(job.onnx()), "CPU", settings)
    request = compiled.create_infer_request()
    ports = [compiled.output(f"output_{index}") for index in job.outputs]

    def forward(x: Array) -> list[Array]:
        results = request.infer(x, share_inputs=True, share_outputs=True)
        return [results[port] for port in ports]

    return forward

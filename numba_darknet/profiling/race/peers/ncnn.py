"""ncnn with Winograd and packing on, held to float32; or for half, at its defaults."""

import numpy as np

from numba_darknet.profiling.race.contest import Array, CannotRun, Forward
from numba_darknet.profiling.race.peers import Job, require
from numba_darknet.profiling.race.peers.ncnn_files import INPUT_BLOB, write_ncnn

SWITCHED_ON = ("winograd_convolution", "sgemm_convolution", "packing_layout")
SWITCHED_OFF = ("vulkan_compute", "fp16_packed", "fp16_storage", "fp16_arithmetic", "bf16_storage")


def start(job: Job) -> Forward:
    ncnn = require("ncnn")
    net = ncnn.Net()
    net.opt.num_threads = job.threads
    for option in SWITCHED_ON + SWITCHED_OFF if job.precision == "fp32" else ():
        setattr(net.opt, f"use_{option}", option in SWITCHED_ON)
    layers, weights = job.folder / "ncnn.param", job.folder / "ncnn.bin"
    blobs = write_ncnn(job.model, job.outputs, layers, weights)
    if net.load_param(str(layers)) or net.load_model(str(weights)):
        raise CannotRun("it cannot read the network")

    def forward(x: Array) -> list[Array]:
        with net.create_extractor() as extractor:
            extractor.input(INPUT_BLOB, ncnn.Mat(x[0]))
            return [np.asarray(extractor.extract(blob)[1])[None] for blob in blobs]

    return forward

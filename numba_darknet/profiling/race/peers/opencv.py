"""OpenCV's DNN module, which reads Darknet's files itself."""

import re
from pathlib import Path

import numpy as np

from numba_darknet.formats.weights import write_weights
from numba_darknet.layers.common.batch_norm import EPSILON
from numba_darknet.profiling.race.contest import Array, CannotRun, Forward
from numba_darknet.profiling.race.peers import Job, require

OPENCV_EPSILON = 1e-6
HEAD_SECTION = re.compile(rb"^\[(yolo|region)\].*?(?=^\[|\Z)", re.MULTILINE | re.DOTALL)


def start(job: Job) -> Forward:
    cv2 = require("cv2")
    if not hasattr(cv2.dnn, "readNetFromDarknet"):
        raise CannotRun(f"OpenCV {cv2.__version__} cannot read Darknet files; version 4 can")
    cv2.setNumThreads(job.threads)
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)  # its errors are reported
    # Its heads decode every box, which is not part of the race; a route keeps the numbering.
    cfg = job.folder / "opencv.cfg"
    cfg.write_bytes(HEAD_SECTION.sub(b"[route]\nlayers=-1\n", job.model.graph.path.read_bytes()))
    try:
        net = cv2.dnn.readNetFromDarknet(str(cfg), str(_weights_file(job)))
    except cv2.error as error:
        raise CannotRun(f"it cannot read the network: {error.err}") from None
    net.enableWinograd(True)
    names = [_last_part(net.getLayerNames(), index) for index in job.outputs]

    def forward(x: Array) -> list[Array]:
        net.setInput(x)
        return list(net.forward(names))

    try:  # it checks the shapes only now, and has no shortcut between unequal sizes
        forward(np.zeros((1, *job.model.graph.input), np.float32))
    except cv2.error as error:
        raise CannotRun(f"it cannot run the network: {error.err}") from None
    return forward


def _weights_file(job: Job) -> Path:
    """The variances make up for OpenCV's smaller epsilon, so that it computes the same network."""
    path = job.folder / "opencv.weights"
    arrays = [
        array + np.float32(EPSILON - OPENCV_EPSILON) if name == "rolling_variance" else array
        for (_, name), array in job.model.arrays.items()
    ]
    write_weights(path, job.model.seen, arrays)
    return path


def _last_part(names: list[str], index: int) -> str:
    """A section becomes layers such as conv_7 and bn_7, and an activation that is numbered 8."""
    kinds = [name.rpartition("_") for name in names]
    activations = {"leaky", "relu", "logistic", "swish", "mish", "tanh"}
    parts = [
        name
        for name, (kind, _, number) in zip(names, kinds, strict=True)
        if number == str(index + (kind in activations))
    ]
    if not parts:
        raise CannotRun(f"it has no name for layer {index}")
    return parts[-1]

"""Opens a device for inference. A GPU must first give the CPU's outputs for a small network."""

from pathlib import Path

from numba_darknet.inference.engine import Array, InferenceEngine
from numba_darknet.model.model import Model, read_graph
from numba_darknet.targets.base import Target
from numba_darknet.targets.choice import open_target


def open_for_inference(
    device: str, threads: int | None, precision: str, workspace_mb: float | None
) -> Target:
    return open_target(device, threads, precision, workspace_mb, trial=forward_trial)


def forward_trial(target: Target, cfg: Path, x: Array) -> Array:
    graph = read_graph(cfg)
    model, layers = Model(graph, None, training=False), graph.default_outputs
    return InferenceEngine(model, target, len(x), layers).run(x, layers)[0]

"""Finding the layer at which a run's numbers stop being finite."""

from itertools import groupby

import numpy as np

from numba_darknet.data.loader import Batch
from numba_darknet.errors import DarknetError
from numba_darknet.kernels.tensor import Tensor
from numba_darknet.model import Model
from numba_darknet.plan.states import read_tensor
from numba_darknet.training.trainer import Trainer


class Diverged(DarknetError):
    """The loss or a weight is no longer a finite number."""


def first_bad_weights(model: Model) -> str | None:
    for (index, name), array in model.arrays.items():
        if not np.isfinite(array).all():
            return _blame(model, index, f"its {name} are")
    return None


def first_bad_layer(trainer: Trainer, batch: Batch, subdivisions: range) -> str | None:
    """Repeats the forward passes of a step, whose update has not been made, layer by layer."""
    plan, memory = trainer._plan, trainer._memory
    forward = groupby(plan.mini_batch[: plan.forward_length], lambda launch: launch.layer or 0)
    layers = [(index, list(launches)) for index, launches in forward]
    memory.write(plan.cost, np.zeros(1, np.float32))
    for inputs in trainer._feed(batch.x, batch.truth, subdivisions):
        for index, launches in layers:
            memory.run(memory.program(launches), inputs, [])
            output = plan.outputs.get(index)
            named = {buffer for launch in launches for buffer in launch.buffers}
            if output and output.data.memory in named and not _is_finite(trainer, output):
                return _blame(trainer._model, index, "its output is")
            if not np.isfinite(trainer._cost()):
                return _blame(trainer._model, index, "its loss is")
    return None


def _is_finite(trainer: Trainer, tensor: Tensor) -> bool:
    return bool(np.isfinite(read_tensor(trainer._memory, tensor)).all())


def _blame(model: Model, index: int, subject: str) -> str:
    title = model.graph.nodes[index].layer.title
    return f"The first at fault is layer {index}, {title}: {subject} NaN or infinite."

"""Finding the layer at which a training's numbers stop being finite."""

from collections.abc import Iterable, Sequence
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from numba_darknet.errors import DarknetError
from numba_darknet.model.model import Model
from numba_darknet.plan.memory import Exchange, Memory
from numba_darknet.plan.states import read_tensor
from numba_darknet.plan.training import COST, TrainingPlan
from numba_darknet.targets.base import Launch


class Diverged(DarknetError):
    """The loss, a gradient or a weight is no longer a finite number. It takes cause and fix."""

    def __str__(self) -> str:
        return "\n".join(self.args)


def first_bad_weights(model: Model) -> str | None:
    for (index, name), array in model.arrays.items():
        if not np.isfinite(array).all():
            return _blame(model, index, f"NaN or infinite values are in its {name}")
    return None


def worst_gradients(model: Model, gradients: NDArray[np.float32]) -> str:
    """Of several with NaN it names the last layer's, where the backward pass was first."""
    arrays = reversed(model.arrays_in(gradients).items())
    sizes = {key: np.nan_to_num(abs(array).max(), nan=np.inf) for key, array in arrays}
    if not sizes:
        return ""
    index, name = max(sizes, key=sizes.__getitem__)
    return _blame(model, index, f"the gradient of its {name} is the largest or NaN")


def first_bad_layer(
    model: Model,
    plan: TrainingPlan,
    memory: Memory,
    forward: Sequence[Launch],
    mini_batches: Iterable[Exchange],
) -> str | None:
    groups = groupby(forward, lambda launch: launch.layer or 0)
    layers = [(index, list(launches)) for index, launches in groups]
    cost = np.zeros(1, np.float32)
    for inputs in mini_batches:
        for index, launches in layers:
            memory.run(memory.program(launches), inputs, [])
            output = plan.outputs.get(index)
            named = {buffer for launch in launches for buffer in launch.buffers}
            is_written = output and output.data.memory in named
            if output and is_written and not np.isfinite(read_tensor(memory, output)).all():
                return _blame(model, index, "its output is NaN or infinite")
            memory.read(plan.status + COST, cost)
            if not np.isfinite(cost[0]):
                return _blame(model, index, "its loss is NaN or infinite")
    return None


def _blame(model: Model, index: int, symptom: str) -> str:
    title = model.graph.nodes[index].layer.title
    return f"The first at fault is layer {index}, {title}: {symptom}."

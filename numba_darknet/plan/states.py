"""What recurrent layers keep between runs."""

from collections.abc import Iterable

import numpy as np

from numba_darknet.kernels.tensor import Tensor
from numba_darknet.plan.memory import Memory


def clear_states(memory: Memory, states: Iterable[Tensor], stream: int | None = None) -> None:
    for state in states:
        size = state.h * state.w * state.step
        first, count = (0, state.n) if stream is None else (range(state.n)[stream], 1)
        memory.write(state.data + first * size, np.zeros(count * size, np.float32))

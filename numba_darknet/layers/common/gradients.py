"""The last step of a gradient that is one sum for each channel."""

from typing import Any

from numba_darknet.kernels.language import Lanes, Registers
from numba_darknet.kernels.passes import kernel


@kernel
def add_to_gradient(a: Any, c: Lanes, totals: Registers) -> None:
    """A `finish` for `Sums`, whose arguments must have an array called `gradient`."""
    a.gradient[c] += totals[0]

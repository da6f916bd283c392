"""Moves values between the flat blocks of parameters and of gradients, for a sum over ranks."""

from numba_darknet.kernels.language import Floats, Lanes
from numba_darknet.kernels.passes import kernel
from numba_darknet.kernels.records import Record
from numba_darknet.kernels.tensor import Pixel, Tensor

# A row's recipe: whether it changes, and the factors that give its new value and its new gradient.
CHANGES, VALUE_KEPT, GRADIENT_TO_VALUE, VALUE_TO_GRADIENT, RECIPE_FLOATS = range(5)


class Blending(Record):
    values: Tensor
    gradients: Tensor
    recipes: Floats


@kernel
def blend(a: Blending, row: Pixel, c: Lanes) -> None:
    recipe = a.recipes + RECIPE_FLOATS * row.at
    if recipe[CHANGES] == 0:
        return
    value, gradient = a.values[row.at, c], a.gradients[row.at, c]
    a.values[row.at, c] = recipe[VALUE_KEPT] * value + recipe[GRADIENT_TO_VALUE] * gradient
    a.gradients[row.at, c] = recipe[VALUE_TO_GRADIENT] * value

"""A convolution's parameters as other engines take them."""

import numpy as np
from numpy.typing import NDArray

from numba_darknet.layers.convolutional import Convolutional
from numba_darknet.layers.parts.batch_norm import EPSILON
from numba_darknet.model import Model


def filters_of(model: Model, layer: Convolutional) -> NDArray[np.float32]:
    """As (filters, channels of a group, height, width), however the file stores them."""
    stored = model.arrays[layer.index, "weights"]
    return stored.reshape(-1, layer.filters).T.reshape(stored.shape) if layer.flipped else stored


def folded(model: Model, layer: Convolutional) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """The filters and biases that give the layer's sums with its batch norm included."""
    filters, biases = filters_of(model, layer), model.arrays[layer.index, "biases"]
    if not layer.batch_normalize:
        return filters, biases
    scales, mean, variance = (
        model.arrays[layer.index, name] for name in ("scales", "rolling_mean", "rolling_variance")
    )
    gain = scales / np.sqrt(variance + np.float32(EPSILON))
    return filters * gain[:, None, None, None], biases - mean * gain

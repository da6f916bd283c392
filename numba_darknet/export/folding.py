"""A layer's parameters as other engines take them."""

import numpy as np
from numpy.typing import NDArray

from numba_darknet.layers.common.batch_norm import EPSILON
from numba_darknet.layers.conv.convolutional import Convolutional
from numba_darknet.layers.conv.deconvolutional import Deconvolutional
from numba_darknet.layers.conv.weighted import Weighted
from numba_darknet.layers.shortcut import shortcut_weights
from numba_darknet.layers.shortcut.shortcut import Shortcut
from numba_darknet.model.model import Model

Array = NDArray[np.float32]


def folded(model: Model, layer: Weighted) -> tuple[Array, Array]:
    """The weights and biases that give the layer's sums with its batch norm included."""
    owner = model.graph.nodes[layer.index].owner
    weights, biases = model.arrays[owner, "weights"], model.arrays[owner, "biases"]
    filter_axis = 1 if isinstance(layer, Deconvolutional) else 0
    within_a_filter = tuple(axis for axis in range(weights.ndim) if axis != filter_axis)
    if isinstance(layer, Convolutional) and (layer.binary or layer.xnor):
        mean = np.abs(weights).mean(axis=within_a_filter, keepdims=True)
        weights = np.where(weights > 0, mean, -mean)
    if not layer.batch_normalize:
        return weights, biases
    gain, biases = folded_norm(model, owner)
    return weights * np.expand_dims(gain, within_a_filter), biases


def folded_norm(model: Model, index: int) -> tuple[Array, Array]:
    """A layer's batch norm as a factor and a term for each channel."""
    scales, biases, mean, variance = (
        model.arrays[index, name]
        for name in ("scales", "biases", "rolling_mean", "rolling_variance")
    )
    gain = scales / np.sqrt(variance + np.float32(EPSILON))
    return gain, biases - mean * gain


def shortcut_factors(model: Model, layer: Shortcut) -> Array:
    """A row for each operand, with one factor or one for each channel, already normalised."""
    if not layer.learns:
        return np.array([[layer.alpha]] + [[layer.beta]] * len(layer.from_), np.float32)
    weights = model.arrays[layer.index, "weights"]
    if layer.weights_normalization == "none":
        return weights
    if layer.weights_normalization == "relu":
        raised = np.maximum(weights, shortcut_weights.LEAST_WEIGHT)
    else:
        raised = np.exp(weights - weights.max(axis=0))
    return np.asarray(raised / (raised.sum(axis=0) + shortcut_weights.EPSILON), np.float32)

"""Layers with parameters."""

import numpy as np

from numba_darknet.export.activations import activated
from numba_darknet.export.builder import BATCH, Builder
from numba_darknet.export.folding import folded, folded_norm
from numba_darknet.export.registry import Site, rule
from numba_darknet.export.rules.sliding import blurred, slide
from numba_darknet.layers.batchnorm import Batchnorm
from numba_darknet.layers.conv.connected import Connected
from numba_darknet.layers.conv.convolutional import Convolutional
from numba_darknet.layers.conv.deconvolutional import Deconvolutional
from numba_darknet.layers.conv.local import Local


@rule(
    Convolutional,
    "filters size stride stride_x stride_y pad padding groups dilation batch_normalize activation",
    "flipped binary xnor antialiasing share_index",
)
def _convolutional(op: Builder, layer: Convolutional, site: Site) -> str:
    x, (_, h, w) = site.inputs[0], site.node.inputs[0]
    if layer.xnor:
        x = op("Where", op("Less", x, 0.0), -1.0, 1.0)
    sums = slide(op, x, layer.window, layer.groups, *folded(site.model, layer))
    return blurred(op, activated(op, layer, sums), layer.blur(h, w))


@rule(Connected, "output batch_normalize activation")
def _connected(op: Builder, layer: Connected, site: Site) -> str:
    sums = op("Gemm", op("Flatten", site.inputs[0]), *folded(site.model, layer), transB=1)
    return op("Reshape", activated(op, layer, sums), [BATCH, *site.node.shape])


@rule(Deconvolutional, "filters size stride pad padding batch_normalize activation")
def _deconvolutional(op: Builder, layer: Deconvolutional, site: Site) -> str:
    parameters, window = folded(site.model, layer), layer.window
    strides, pads = [layer.stride] * 2, [window.pad_x] * 4
    sums = op("ConvTranspose", site.inputs[0], *parameters, strides=strides, pads=pads)
    return activated(op, layer, sums)


@rule(Local, "filters size stride pad activation")
def _local(op: Builder, layer: Local, site: Site) -> str:
    """Filters that are 1 at one tap copy out the windows. Then each position is a product."""
    channels, (_, h, w), taps = site.node.inputs[0].c, site.node.shape, layer.size**2
    picks = np.tile(np.eye(taps, dtype=np.float32), (channels, 1))
    windows = op(
        "Conv",
        site.inputs[0],
        picks.reshape(-1, 1, layer.size, layer.size),
        strides=[layer.stride] * 2,
        pads=[int(layer.pad)] * 4,
        group=channels,
    )
    windows = op("Reshape", windows, [BATCH, channels * taps, h * w])
    weights, biases = (site.model.arrays[layer.index, name] for name in ("weights", "biases"))
    weights = weights.reshape(h * w, layer.filters, -1)
    sums = op("MatMul", weights, op("Transpose", windows, perm=[2, 1, 0]))
    sums = op("Reshape", op("Transpose", sums, perm=[2, 1, 0]), [BATCH, *site.node.shape])
    return activated(op, layer, op("Add", sums, biases))


@rule(Batchnorm)
def _batchnorm(op: Builder, layer: Batchnorm, site: Site) -> str:
    gain, term = (array[:, None, None] for array in folded_norm(site.model, layer.index))
    return op("Add", op("Mul", site.inputs[0], gain), term)

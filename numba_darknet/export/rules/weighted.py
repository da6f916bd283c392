"""Layers with parameters."""

from numba_darknet.export.activations import activated
from numba_darknet.export.builder import BATCH, Builder
from numba_darknet.export.folding import folded, folded_norm
from numba_darknet.export.registry import Site, rule
from numba_darknet.export.rules.sliding import blurred, slide
from numba_darknet.layers.batchnorm import Batchnorm
from numba_darknet.layers.connected import Connected
from numba_darknet.layers.convolutional import Convolutional
from numba_darknet.layers.deconvolutional import Deconvolutional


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


@rule(Batchnorm)
def _batchnorm(op: Builder, layer: Batchnorm, site: Site) -> str:
    gain, term = (array[:, None, None] for array in folded_norm(site.model, layer.index))
    return op("Add", op("Mul", site.inputs[0], gain), term)

"""Layers that combine or transform values where they lie."""

from functools import partial, reduce

import numpy as np

from numba_darknet.export.activations import activated
from numba_darknet.export.builder import Builder
from numba_darknet.export.folding import shortcut_factors
from numba_darknet.export.registry import Site, rule
from numba_darknet.graph.layer import Shape
from numba_darknet.layers.activation import ActivationLayer
from numba_darknet.layers.common.activated import Activated
from numba_darknet.layers.normalization import Normalization
from numba_darknet.layers.sam import Sam
from numba_darknet.layers.scale_channels import ScaleChannels
from numba_darknet.layers.shortcut.shortcut import Shortcut


@rule(ActivationLayer, "activation")
def _activation(op: Builder, layer: ActivationLayer, site: Site) -> str:
    return activated(op, layer, site.inputs[0])


@rule(Sam, "from activation")
@rule(ScaleChannels, "from scale_wh activation")
def _gating(op: Builder, layer: Activated, site: Site) -> str:
    gate, x = site.inputs
    return activated(op, layer, op("Mul", x, gate))


@rule(Shortcut, "from activation weights_type weights_normalization alpha beta")
def _shortcut(op: Builder, layer: Shortcut, site: Site) -> str:
    sources = zip(site.inputs, site.node.inputs, strict=True)
    terms = [_resampled(op, x, shape, site.node.shape) for x, shape in sources]
    if layer.weighted:
        factors = shortcut_factors(site.model, layer)[:, :, None, None]
        terms = [op("Mul", x, factor) for x, factor in zip(terms, factors, strict=True)]
    return activated(op, layer, reduce(partial(op, "Add"), terms))


def _resampled(op: Builder, x: str, source: Shape, target: Shape) -> str:
    """Every `up`-th pixel of the result is every `down`-th of `x`; whatever meets none is zero."""
    if source == target:
        return x
    up, down = max(1, target.w // source.w), max(1, source.w // target.w)
    if up == 1:  # as in ResNets; runtimes do this faster than the general case
        steps = [1, down, down]
        met = [min(t, -(-s // step)) for s, t, step in zip(source, target, steps, strict=True)]
        if tuple(met) != source:
            ends = [count * step for count, step in zip(met, steps, strict=True)]
            x = op("Slice", x, [0, 0, 0], ends, [1, 2, 3], steps)
        return op("Pad", x, [0] * 5 + [t - count for t, count in zip(target, met, strict=True)])
    x = op("Pad", x, [0, 0, 0, 0, 0, 1, 1, 1])  # each axis now ends in zeros
    for axis, (given, wanted) in enumerate(zip(source, target, strict=True), start=1):
        spacing, step = (1, 1) if axis == 1 else (up, down)
        position, between = np.divmod(np.arange(wanted, dtype=np.int64), spacing)
        meets = (between == 0) & (position * step < given)
        x = op("Gather", x, np.where(meets, position * step, given), axis=axis)
    return x


@rule(Normalization, "size alpha beta kappa")
def _normalization(op: Builder, layer: Normalization, site: Site) -> str:
    """Not ONNX's LRN, because Darknet takes one channel's square off every sum."""
    x, channels = site.inputs[0], np.arange(site.node.shape.c)
    below, above = (layer.size - 1) // 2, layer.size // 2
    distance = channels - channels[:, None]
    band = ((-below <= distance) & (distance <= above)).astype(np.float32)
    band[:, above] -= 1
    energy = op("Conv", op("Mul", x, x), band[:, :, None, None])
    return op("Mul", x, op("Pow", op.affine(energy, layer.alpha, layer.kappa), -layer.beta))

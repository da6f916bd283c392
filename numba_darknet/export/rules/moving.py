"""Layers that select, join and rearrange values."""

import numpy as np

from numba_darknet.export.builder import BATCH, Builder
from numba_darknet.export.registry import Site, rule
from numba_darknet.graph.layer import Layer
from numba_darknet.kernels.tensor import Extent
from numba_darknet.layers.common.joining import Joining
from numba_darknet.layers.common.rearranging import NOTHING
from numba_darknet.layers.crop import Crop
from numba_darknet.layers.dropout.dropout import Dropout
from numba_darknet.layers.empty import Empty
from numba_darknet.layers.heads.contrastive import Contrastive
from numba_darknet.layers.heads.cost import CostLayer
from numba_darknet.layers.reorg import Reorg, Reorg3d
from numba_darknet.layers.route import Route
from numba_darknet.layers.upsample import Upsample


@rule(Empty)
@rule(Route, "layers groups group_id")
@rule(Dropout, "probability dropblock dropblock_size_rel dropblock_size_abs")
def _joining(op: Builder, layer: Joining, site: Site) -> str:
    shapes = site.node.inputs
    parts = [
        x if count == shape.c else op.slice(x, 1, first, first + count)
        for x, shape, (first, count) in zip(site.inputs, shapes, layer.pieces(*shapes), strict=True)
    ]
    return parts[0] if len(parts) == 1 else op("Concat", *parts, axis=1)


@rule(Contrastive)
@rule(CostLayer, "type scale")
def _flattening(op: Builder, layer: Layer, site: Site) -> str:
    return op("Reshape", site.inputs[0], [BATCH, *site.node.shape])


@rule(Upsample, "stride scale")
def _upsample(op: Builder, layer: Upsample, site: Site) -> str:
    x, side = site.inputs[0], abs(layer.stride)
    if layer.stride < 0:
        means = op("AveragePool", x, kernel_shape=[side, side], strides=[side, side])
        return op.affine(means, layer.scale * side * side)
    return op(
        "Resize",
        op.affine(x, layer.scale),
        "",
        np.array([1, 1, side, side], np.float32),
        mode="nearest",
        nearest_mode="floor",
        coordinate_transformation_mode="asymmetric",
    )


@rule(Reorg, "stride reverse flatten extra")
@rule(Reorg3d, "stride reverse")
def _reorg(op: Builder, layer: Reorg3d, site: Site) -> str:
    c, h, w = site.node.inputs[0]
    origins = layer.origins(Extent(1, h, w, c)).reshape(site.node.shape)
    values_and_a_zero = op("Pad", op("Flatten", site.inputs[0]), [0, 0, 0, 1])
    return op("Gather", values_and_a_zero, np.where(origins == NOTHING, c * h * w, origins), axis=1)


@rule(Crop, "crop_height crop_width noadjust flip angle saturation exposure shift")
def _crop(op: Builder, layer: Crop, site: Site) -> str:
    x = site.inputs[0]
    for axis in 2, 3:
        given, kept = site.node.inputs[0][axis - 1], site.node.shape[axis - 1]
        x = op.slice(x, axis, (given - kept) // 2, (given + kept) // 2)
    return x if layer.noadjust else op.affine(x, 2.0, -1.0)

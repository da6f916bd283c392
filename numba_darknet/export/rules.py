"""Each kind of layer as ONNX operations. Every value between layers is (N, C, H, W)."""

import numpy as np

from numba_darknet.export.activations import FORMULAS
from numba_darknet.export.builder import Builder
from numba_darknet.export.folding import Array, folded
from numba_darknet.export.registry import FIX, Registry, Site
from numba_darknet.graph.layer import Shape
from numba_darknet.kernels.maths import LARGEST
from numba_darknet.kernels.passes import Window
from numba_darknet.layers.avgpool import Avgpool
from numba_darknet.layers.connected import Connected
from numba_darknet.layers.convolutional import Convolutional
from numba_darknet.layers.cost import CostLayer
from numba_darknet.layers.dropout import Dropout
from numba_darknet.layers.maxpool import Maxpool
from numba_darknet.layers.parts.activated import Activated
from numba_darknet.layers.parts.anchored import CLASSES, OBJECTNESS, W
from numba_darknet.layers.parts.blurring import PROFILES, Blur
from numba_darknet.layers.parts.joining import Joining
from numba_darknet.layers.region import Region
from numba_darknet.layers.route import Route
from numba_darknet.layers.scale_channels import ScaleChannels
from numba_darknet.layers.shortcut import Shortcut
from numba_darknet.layers.softmax import Softmax
from numba_darknet.layers.upsample import Upsample
from numba_darknet.layers.yolo import Yolo

BATCH = 0  # in a Reshape: keep this axis, whatever its length
HEAD_KEYS = "classes num anchors max jitter resize random small_object focal_loss"

_RULES = Registry()
rule = _RULES.add


def translate(op: Builder, site: Site) -> str:
    """Appends one layer's operations and returns the name of its output."""
    return _RULES.rule_for(site.node.layer)(op, site.node.layer, site)


def _activated(op: Builder, layer: Activated, x: str) -> str:
    if layer.activation not in FORMULAS:
        cause = f"has activation={layer.activation}, which cannot be written as ONNX."
        raise layer.error("activation", cause, FIX)
    return FORMULAS[layer.activation](op, x)


def _slide(op: Builder, x: str, window: Window, groups: int, *parameters: Array) -> str:
    return op(
        "Conv",
        x,
        *parameters,
        kernel_shape=[window.size_y, window.size_x],
        strides=[window.stride_y, window.stride_x],
        pads=[window.pad_y, window.pad_x] * 2,
        dilations=[window.dilation_y, window.dilation_x],
        group=groups,
    )


def _blurred(op: Builder, x: str, blur: Blur) -> str:
    if not blur.kind:
        return x
    taps = np.outer(PROFILES[blur.kind], PROFILES[blur.kind]).astype(np.float32)
    return _slide(op, x, blur.window, blur.sharp.c, np.tile(taps, (blur.sharp.c, 1, 1, 1)))


@rule(
    Convolutional,
    "filters size stride stride_x stride_y pad padding groups dilation batch_normalize activation",
    "flipped binary xnor antialiasing share_index",
)
def _convolutional(op: Builder, layer: Convolutional, site: Site) -> str:
    x, (_, h, w) = site.inputs[0], site.node.inputs[0]
    if layer.xnor:
        x = op("Where", op("Less", x, 0.0), -1.0, 1.0)
    sums = _slide(op, x, layer.window, layer.groups, *folded(site.model, layer))
    return _blurred(op, _activated(op, layer, sums), layer.blur(h, w))


@rule(Connected, "output batch_normalize activation")
def _connected(op: Builder, layer: Connected, site: Site) -> str:
    sums = op("Gemm", op("Flatten", site.inputs[0]), *folded(site.model, layer), transB=1)
    return op("Reshape", _activated(op, layer, sums), [BATCH, *site.node.shape])


@rule(Maxpool, "size stride stride_x stride_y padding")
def _maxpool(op: Builder, layer: Maxpool, site: Site) -> str:
    x, source, shape, window = site.inputs[0], site.node.inputs[0], site.node.shape, layer.window
    size, strides, before = window.size_x, [window.stride_y, window.stride_x], window.pad_x
    # Padding that no window reaches is left out, since it costs runtimes their fastest kernels.
    after = [
        max(0, (outputs - 1) * stride + size - before - inputs)
        for outputs, stride, inputs in zip(shape[1:], strides, source[1:], strict=True)
    ]
    pads = [before, before, *after]
    if max(pads) >= size:  # MaxPool refuses a window that holds nothing but padding
        x, pads = op("Pad", x, [0, 0, before, before, 0, 0, *after], -LARGEST), [0] * 4
    return op("MaxPool", x, kernel_shape=[size, size], strides=strides, pads=pads)


@rule(Avgpool)
def _avgpool(op: Builder, layer: Avgpool, site: Site) -> str:
    return op("GlobalAveragePool", site.inputs[0])


@rule(Route, "layers groups group_id")
@rule(Dropout, "probability dropblock dropblock_size_rel dropblock_size_abs")
@rule(CostLayer, "type scale ratio noobj thresh")
def _joining(op: Builder, layer: Joining, site: Site) -> str:
    shapes = site.node.inputs
    parts = [
        x if count == shape.c else op.slice(x, 1, first, first + count)
        for x, shape, (first, count) in zip(site.inputs, shapes, layer.pieces(*shapes), strict=True)
    ]
    return parts[0] if len(parts) == 1 else op("Concat", *parts, axis=1)


@rule(ScaleChannels, "from scale_wh activation")
def _scale_channels(op: Builder, layer: ScaleChannels, site: Site) -> str:
    gate, x = site.inputs
    return _activated(op, layer, op("Mul", x, gate))


@rule(Shortcut, "from activation")
def _shortcut(op: Builder, layer: Shortcut, site: Site) -> str:
    total = site.inputs[0]
    for x, shape in zip(site.inputs[1:], site.node.inputs[1:], strict=True):
        total = op("Add", total, _resampled(op, x, shape, site.node.shape))
    return _activated(op, layer, total)


def _resampled(op: Builder, x: str, source: Shape, target: Shape) -> str:
    """Every `up`-th pixel of the result is every `down`-th of `x`; whatever meets none is zero."""
    if source == target:
        return x
    up, down = max(1, target.w // source.w), max(1, source.w // target.w)
    x = op("Pad", x, [0, 0, 0, 0, 0, 1, 1, 1])  # each axis now ends in zeros
    for axis, (given, wanted) in enumerate(zip(source, target, strict=True), start=1):
        spacing, step = (1, 1) if axis == 1 else (up, down)
        position, between = np.divmod(np.arange(wanted, dtype=np.int64), spacing)
        meets = (between == 0) & (position * step < given)
        x = op("Gather", x, np.where(meets, position * step, given), axis=axis)
    return x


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


@rule(Softmax, "groups temperature noloss")
def _softmax(op: Builder, layer: Softmax, site: Site) -> str:
    shape = site.node.shape
    runs = op("Reshape", site.inputs[0], [BATCH, layer.groups, shape.size // layer.groups])
    shares = op("Softmax", op.affine(runs, 1 / layer.temperature), axis=2)
    return op("Reshape", shares, [BATCH, *shape])


def _entries(op: Builder, layer: Yolo | Region, site: Site, *cuts: int) -> list[str]:
    """A head's input as (N, anchors, entries, cells), cut along the entries."""
    c, h, w = site.node.shape
    x = op("Reshape", site.inputs[0], [BATCH, c // layer.entries, layer.entries, h * w])
    runs = zip((0, *cuts), (*cuts, layer.entries), strict=True)
    return [op.slice(x, 2, start, end) for start, end in runs]


def _rejoined(op: Builder, site: Site, *entries: str) -> str:
    return op("Reshape", op("Concat", *entries, axis=2), [BATCH, *site.node.shape])


@rule(
    Yolo,
    HEAD_KEYS,
    "mask scale_x_y new_coords nms_kind beta_nms ignore_thresh truth_thresh iou_thresh iou_loss",
    "iou_thresh_kind iou_normalizer obj_normalizer cls_normalizer delta_normalizer max_delta",
    "counters_per_class label_smooth_eps objectness_smooth show_details",
)
def _yolo(op: Builder, layer: Yolo, site: Site) -> str:
    centre, size, scores = _entries(op, layer, site, W, OBJECTNESS)
    if not layer.new_coords:
        centre, scores = op("Sigmoid", centre), op("Sigmoid", scores)
    centre = op.affine(centre, layer.scale_x_y, (1 - layer.scale_x_y) / 2)
    return _rejoined(op, site, centre, size, scores)


@rule(
    Region,
    HEAD_KEYS,
    "softmax bias_match rescore classfix thresh",
    "object_scale noobject_scale class_scale coord_scale",
)
def _region(op: Builder, layer: Region, site: Site) -> str:
    box, objectness, classes = _entries(op, layer, site, OBJECTNESS, CLASSES)
    if layer.softmax:
        classes = op("Softmax", classes, axis=2)
    return _rejoined(op, site, box, op("Sigmoid", objectness), classes)

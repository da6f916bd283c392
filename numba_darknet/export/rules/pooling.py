"""Layers that sum up windows."""

from numba_darknet.export.builder import BATCH, Builder
from numba_darknet.export.registry import Site, rule
from numba_darknet.export.rules.sliding import blurred
from numba_darknet.graph.layer import Shape
from numba_darknet.kernels.maths import LARGEST
from numba_darknet.kernels.passes import Window
from numba_darknet.layers.pooling.avgpool import Avgpool
from numba_darknet.layers.pooling.local_avgpool import LocalAvgpool
from numba_darknet.layers.pooling.maxpool import Maxpool
from numba_darknet.layers.pooling.pooled import Pooled

WINDOW_KEYS = "size stride stride_x stride_y padding"


def _padding_after(layer: Pooled, source: Shape) -> list[int]:
    """Only as much as a window reaches, since any more costs runtimes their fastest kernels."""
    window, shape = layer.window, layer.pooled_shape(source)
    strides = window.stride_y, window.stride_x
    return [
        max(0, (outputs - 1) * stride + window.size_x - window.pad_x - inputs)
        for outputs, stride, inputs in zip(shape[1:], strides, source[1:], strict=True)
    ]


def _pool(op: Builder, kind: str, x: str, window: Window, pads: list[int]) -> str:
    size, strides = [window.size_y, window.size_x], [window.stride_y, window.stride_x]
    return op(kind, x, kernel_shape=size, strides=strides, pads=pads)


def _deepest(op: Builder, x: str, source: Shape, channels: int) -> str:
    rivals = -(-source.c // channels)
    if spare := rivals * channels - source.c:
        x = op("Pad", x, [0, 0, 0, 0, 0, spare, 0, 0], -LARGEST)
    stacked = op("Reshape", x, [BATCH, rivals, channels, source.h, source.w])
    return op("ReduceMax", stacked, axes=[1], keepdims=0)


@rule(Maxpool, WINDOW_KEYS, "antialiasing maxpool_depth out_channels")
def _maxpool(op: Builder, layer: Maxpool, site: Site) -> str:
    x, source, window = site.inputs[0], site.node.inputs[0], layer.window
    if layer.maxpool_depth:
        return blurred(op, _deepest(op, x, source, layer.out_channels), layer.blur(source))
    before, after = [window.pad_y, window.pad_x], _padding_after(layer, source)
    pads = before + after
    if max(pads) >= window.size_x:  # MaxPool refuses a window that holds nothing but padding
        x, pads = op("Pad", x, [0, 0, *before, 0, 0, *after], -LARGEST), [0] * 4
    return blurred(op, _pool(op, "MaxPool", x, window, pads), layer.blur(source))


@rule(LocalAvgpool, WINDOW_KEYS)
def _local_avgpool(op: Builder, layer: LocalAvgpool, site: Site) -> str:
    window = layer.window
    pads = [window.pad_y, window.pad_x, *_padding_after(layer, site.node.inputs[0])]
    if max(pads) >= window.size_x:
        cause = "has windows that hold only padding, which cannot be written as ONNX."
        raise layer.error("padding", cause, "Use less padding.")
    return _pool(op, "AveragePool", site.inputs[0], window, pads)


@rule(Avgpool)
def _avgpool(op: Builder, layer: Avgpool, site: Site) -> str:
    return op("GlobalAveragePool", site.inputs[0])

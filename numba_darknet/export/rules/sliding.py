"""Convolutions, with learned filters or the fixed ones of antialiasing."""

import numpy as np

from numba_darknet.export.builder import Builder
from numba_darknet.export.folding import Array
from numba_darknet.kernels.passes import Window
from numba_darknet.layers.conv.antialiasing import PROFILES, Blur


def slide(op: Builder, x: str, window: Window, groups: int, *parameters: Array) -> str:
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


def blurred(op: Builder, x: str, blur: Blur) -> str:
    if not blur.kind:
        return x
    taps = np.outer(PROFILES[blur.kind], PROFILES[blur.kind]).astype(np.float32)
    return slide(op, x, blur.window, blur.sharp.c, np.tile(taps, (blur.sharp.c, 1, 1, 1)))

"""What a plugin needs to add an activation or a layer. docs/kernels.md is the guide.

The package's own layers are made of the same things.
"""

from numba_darknet.extend.checking import check_layer
from numba_darknet.graph.emitter import Emitter
from numba_darknet.graph.layer import Layer, Param, Shape
from numba_darknet.kernels.activation_registry import activate, register_activation
from numba_darknet.kernels.language import (
    Floats,
    Lanes,
    Registers,
    Vec,
    device,
    integer,
    maximum,
    minimum,
    real,
    splat,
    sqrt,
    where,
)
from numba_darknet.kernels.maths import absolute, clamp, exp, floor, log, logistic, tanh
from numba_darknet.kernels.passes import Elementwise, Locality, Sums, kernel
from numba_darknet.kernels.records import Record, arguments
from numba_darknet.kernels.tensor import Deposit, Pixel, Tensor, deposit, pixel_at
from numba_darknet.layers.common.activated import Activated
from numba_darknet.layers.common.gradients import add_to_gradient
from numba_darknet.layers.plugins import load_plugin
from numba_darknet.layers.registry import register_layer

__all__ = [
    "Activated",
    "Deposit",
    "Elementwise",
    "Emitter",
    "Floats",
    "Lanes",
    "Layer",
    "Locality",
    "Param",
    "Pixel",
    "Record",
    "Registers",
    "Shape",
    "Sums",
    "Tensor",
    "Vec",
    "absolute",
    "activate",
    "add_to_gradient",
    "arguments",
    "check_layer",
    "clamp",
    "deposit",
    "device",
    "exp",
    "floor",
    "integer",
    "kernel",
    "load_plugin",
    "log",
    "logistic",
    "maximum",
    "minimum",
    "pixel_at",
    "real",
    "register_activation",
    "register_layer",
    "splat",
    "sqrt",
    "tanh",
    "where",
]

"""Darknet's activations in ONNX, each in the form that runtimes fuse into a convolution."""

from collections.abc import Callable

from numba_darknet.export.builder import Builder
from numba_darknet.export.registry import FIX
from numba_darknet.kernels.activations import GELU_CUBIC, GELU_LINEAR, SELU_ALPHA, SELU_SCALE
from numba_darknet.layers.common.activated import Activated


def _bent(op: Builder, x: str, low: float, high: float, inside: float, outside: float) -> str:
    """A line through zero whose slope is `inside` from `low` to `high`, and `outside` beyond."""
    middle = op.affine(op("Clip", x, low, high), inside - outside)
    return op("Add", middle, op.affine(x, outside))


def _stair(op: Builder, x: str) -> str:
    half, whole = op("Floor", op.affine(x, 0.5)), op("Floor", x)
    odd = op("Sub", whole, op.affine(half, 2.0))
    return op("Add", half, op("Mul", odd, op("Sub", x, whole)))


def _gelu(op: Builder, x: str) -> str:
    steepness = op.affine(op("Mul", x, x), 2 * GELU_CUBIC, 2 * GELU_LINEAR)
    return op("Mul", x, op("Sigmoid", op("Mul", x, steepness)))


FORMULAS: dict[str, Callable[[Builder, str], str]] = {
    "linear": lambda op, x: x,
    "relu": lambda op, x: op("Relu", x),
    "leaky": lambda op, x: op("LeakyRelu", x, alpha=0.1),
    "relie": lambda op, x: op("LeakyRelu", x, alpha=0.01),
    "revleaky": lambda op, x: op("LeakyRelu", x, alpha=0.1),
    "logistic": lambda op, x: op("Sigmoid", x),
    "loggy": lambda op, x: op("Tanh", op.affine(x, 0.5)),
    "tanh": lambda op, x: op("Tanh", x),
    "relu6": lambda op, x: op("Clip", x, 0.0, 6.0),
    "ramp": lambda op, x: op("Add", op("Relu", x), op.affine(x, 0.1)),
    "elu": lambda op, x: op("Elu", x),
    "selu": lambda op, x: op("Selu", x, alpha=SELU_ALPHA, gamma=SELU_SCALE),
    "plse": lambda op, x: op("Add", _bent(op, x, -4.0, 4.0, 0.125, 0.01), 0.5),
    "hardtan": lambda op, x: op("Clip", x, -1.0, 1.0),
    "lhtan": lambda op, x: _bent(op, x, 0.0, 1.0, 1.0, 0.001),
    "stair": _stair,
    "swish": lambda op, x: op("Mul", x, op("Sigmoid", x)),
    "mish": lambda op, x: op("Mul", x, op("Tanh", op("Softplus", x))),
    "hard_mish": lambda op, x: op("Mul", x, op("HardSigmoid", x, alpha=0.5, beta=1.0)),
    "gelu": _gelu,
}


def activated(op: Builder, layer: Activated, x: str) -> str:
    if layer.activation not in FORMULAS:
        cause = f"has activation={layer.activation}, which cannot be written as ONNX."
        raise layer.error("activation", cause, FIX)
    return FORMULAS[layer.activation](op, x)

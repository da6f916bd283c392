"""A model's twin in PyTorch: the same layers and weights, channels-last, on any torch device."""

from collections.abc import Callable
from functools import partial, reduce

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from numba_darknet.graph.graph import Node
from numba_darknet.graph.layer import INPUT, Piece
from numba_darknet.kernels.update import ROLLING_RATE
from numba_darknet.layers.common.activated import Activated
from numba_darknet.layers.common.batch_norm import EPSILON
from numba_darknet.layers.conv.convolutional import Convolutional
from numba_darknet.layers.dropout.dropout import Dropout
from numba_darknet.layers.heads.softmax import Softmax
from numba_darknet.layers.pooling.avgpool import Avgpool
from numba_darknet.layers.pooling.maxpool import Maxpool
from numba_darknet.layers.route import Route
from numba_darknet.layers.scale_channels import ScaleChannels
from numba_darknet.layers.shortcut.shortcut import Shortcut
from numba_darknet.layers.upsample import Upsample
from numba_darknet.model.model import Model
from numba_darknet.profiling.race.checking import finish_line
from numba_darknet.profiling.race.contest import Array, CannotRun

Function = Callable[..., Tensor]

# In place where the slope follows from the output: that saves PyTorch both time and memory.
ACTIVATIONS: dict[str, Function] = {
    "linear": lambda x: x,
    "relu": torch.relu_,
    "relu6": partial(functional.relu6, inplace=True),
    "leaky": partial(functional.leaky_relu_, negative_slope=0.1),
    "logistic": torch.sigmoid_,
    "tanh": torch.tanh_,
    "swish": functional.silu,
    "mish": functional.mish,
}
NORM_NAMES = {
    "weight": "scales",
    "bias": "biases",
    "running_mean": "rolling_mean",
    "running_var": "rolling_variance",
}


class Twin:
    """Its outputs are the inputs of the heads. `modules` holds every layer that has a state.

    With `bf16`, its passes run under autocast.
    """

    def __init__(
        self, model: Model, device: torch.device | str = "cpu", bf16: bool = False
    ) -> None:
        self.model, self.device, self._bf16 = model, torch.device(device), bf16
        self.outputs = finish_line(model.graph)
        self.modules = nn.ModuleList()
        self._norms: dict[int, nn.BatchNorm2d] = {}
        self._nodes = model.graph.needed_nodes(self.outputs)
        self._functions = [(self._function(node), _activation(node)) for node in self._nodes]
        self._last_reader = {i: node.index for node in self._nodes for i in node.sources}
        self.modules.to(self.device, memory_format=torch.channels_last)
        self._optimiser: torch.optim.SGD | None = None

    def tensor(self, x: Array) -> Tensor:
        return torch.from_numpy(x).to(self.device).contiguous(memory_format=torch.channels_last)

    def __call__(self, x: Tensor) -> list[Tensor]:
        if not self._bf16:
            return self._layers(x)
        with torch.autocast(self.device.type, torch.bfloat16):
            return [y.float() for y in self._layers(x)]

    def _layers(self, x: Tensor) -> list[Tensor]:
        values = {INPUT: x}
        for node, (function, activation) in zip(self._nodes, self._functions, strict=True):
            values[node.index] = activation(function(*(values[i] for i in node.sources)))
            for source in set(node.sources).difference(self.outputs):
                if self._last_reader[source] == node.index:
                    del values[source]  # from here on, only what autograd needs stays in memory
        return [values[index] for index in self.outputs]

    def forward(self, x: Array) -> list[Array]:
        """Inference, from an NCHW array on the host to NCHW arrays on the host."""
        if self.modules.training:
            self.modules.eval()
        with torch.no_grad():
            return [y.contiguous().cpu().numpy() for y in self(self.tensor(x))]

    def step(self, x: Array) -> float:
        """Forward, a square loss, backward and SGD with the cfg's momentum and decay."""
        if not self.modules.training:
            self.modules.train()
        net = self.model.graph.net
        if self._optimiser is None:
            self._optimiser = torch.optim.SGD(
                self.modules.parameters(),
                lr=net.learning_rate,
                momentum=net.momentum,
                weight_decay=net.decay,
                fused=True,
            )
        loss = torch.stack([y.square().mean() for y in self(self.tensor(x))]).sum()
        loss.backward()
        self._optimiser.step()
        self._optimiser.zero_grad()
        return float(loss.item())

    def fit_batch_norm(self, x: Array) -> None:
        """Sets the rolling statistics to those of `x`, both here and in the model."""
        self.modules.eval()
        for norm in self._norms.values():
            norm.train().momentum = 1.0
        with torch.no_grad():
            self(self.tensor(x))
        for index, norm in self._norms.items():
            norm.eval().momentum = ROLLING_RATE
            for theirs, ours in NORM_NAMES.items():
                self.model.arrays[index, ours][...] = getattr(norm, theirs).detach().cpu().numpy()

    def _function(self, node: Node) -> Function:
        layer = node.layer
        match layer:
            case Convolutional(binary=False, xnor=False, antialiasing=0, share_index=None):
                return self._kept(self._convolution(layer, node.inputs[0].c))
            case Dropout(dropblock=False):
                return self._kept(nn.Dropout(layer.probability))
            case Maxpool(antialiasing=0, maxpool_depth=False):
                return _maxpool(layer, node)
            case Avgpool():
                return partial(functional.adaptive_avg_pool2d, output_size=1)
            case Route():
                return partial(_join, layer.pieces(*node.inputs))
            case Shortcut() if not layer.weighted:
                return lambda *inputs: reduce(_add_shortcut, inputs)
            case ScaleChannels():
                return lambda gate, x: x * gate
            case Upsample() if layer.stride > 0 and layer.scale == 1:
                return partial(functional.interpolate, scale_factor=layer.stride)
            case Softmax(tree="", spatial=False) if layer.groups == 1 and layer.temperature == 1:
                return lambda x: x.flatten(1).softmax(1)[..., None, None]
        raise CannotRun(f"the PyTorch twin lacks the {layer.title}")

    def _kept(self, module: nn.Module) -> Function:
        self.modules.append(module)
        return module  # type: ignore[no-any-return]

    def _convolution(self, layer: Convolutional, channels: int) -> nn.Module:
        window, arrays = layer.window, self.model.arrays
        convolution = nn.Conv2d(
            channels,
            layer.filters,
            layer.size,
            (window.stride_y, window.stride_x),
            window.pad_x,
            window.dilation_x,
            layer.groups,
            bias=not layer.batch_normalize,
        )
        _assign(convolution.weight, arrays[layer.index, "weights"])
        if not layer.batch_normalize:
            _assign(convolution.bias, arrays[layer.index, "biases"])
            return convolution
        norm = self._norms[layer.index] = nn.BatchNorm2d(layer.filters, EPSILON, ROLLING_RATE)
        for theirs, ours in NORM_NAMES.items():
            _assign(getattr(norm, theirs), arrays[layer.index, ours])
        return nn.Sequential(convolution, norm)


def _assign(tensor: Tensor, array: Array) -> None:
    tensor.data.copy_(torch.from_numpy(np.ascontiguousarray(array)))


def _activation(node: Node) -> Function:
    name = node.layer.activation if isinstance(node.layer, Activated) else "linear"
    if name not in ACTIVATIONS:
        raise CannotRun(f"the PyTorch twin lacks activation={name}")
    return ACTIVATIONS[name]


def _add_shortcut(total: Tensor, x: Tensor) -> Tensor:
    """Between unequal shapes, every `down`-th pixel of `x` meets every `up`-th of `total`."""
    if x.shape == total.shape:
        return total + x
    up, down = max(1, total.shape[3] // x.shape[3]), max(1, x.shape[3] // total.shape[3])
    total = total.clone()
    target, source = total[:, :, ::up, ::up], x[:, :, ::down, ::down]
    c, h, w = map(min, target.shape[1:], source.shape[1:])
    target[:, :c, :h, :w] += source[:, :c, :h, :w]
    return total


def _join(pieces: list[Piece], *inputs: Tensor) -> Tensor:
    parts = [
        x if count == x.shape[1] else x.narrow(1, first, count)
        for x, (first, count) in zip(inputs, pieces, strict=True)
    ]
    return parts[0] if len(parts) == 1 else torch.cat(parts, dim=1)


def _maxpool(layer: Maxpool, node: Node) -> Function:
    window, source = layer.window, node.inputs[0]
    size, strides, before = window.size_x, (window.stride_y, window.stride_x), window.pad_x
    evenly_padded = tuple(
        (side + 2 * before - size) // stride + 1
        for side, stride in zip(source[1:], strides, strict=True)
    )
    if evenly_padded == node.shape[1:] and 2 * before <= size:
        return partial(functional.max_pool2d, kernel_size=size, stride=strides, padding=before)
    pads = (before, layer.total_padding - before) * 2
    return lambda x: functional.max_pool2d(functional.pad(x, pads, value=-np.inf), size, strides)

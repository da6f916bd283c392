"""A model in ncnn's two files, as its optimiser leaves them: batch norm and activations fused.

A line of the text file is: kind, name, the counts of inputs and outputs, those blobs, and numbered
settings. The binary file is every layer's arrays in turn.
"""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from numba_darknet.export.folding import folded
from numba_darknet.graph.graph import Node
from numba_darknet.graph.layer import INPUT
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
from numba_darknet.profiling.race.contest import CannotRun

MAGIC, INPUT_BLOB = 7767517, "input"
FLOAT32_TAG = bytes(4)

# Setting 9 of a convolution is its activation, and the array 10 that one's parameters.
FUSED = {
    "linear": "",
    "relu": "9=1",
    "leaky": "9=2 -23310=1,0.1",
    "relu6": "9=3 -23310=2,0.0,6.0",
    "logistic": "9=4",
    "mish": "9=5",
}
SEPARATE = {
    "relu": ("ReLU", ""),
    "leaky": ("ReLU", "0=0.1"),
    "relu6": ("Clip", "0=0.0 1=6.0"),
    "logistic": ("Sigmoid", ""),
    "mish": ("Mish", ""),
    "swish": ("Swish", ""),
    "tanh": ("TanH", ""),
}


@dataclass
class _Line:
    kind: str
    inputs: list[str]
    output: str
    settings: str


@dataclass
class _Writer:
    model: Model
    lines: list[_Line] = field(default_factory=list)
    arrays: list[bytes] = field(default_factory=list)

    def add(self, kind: str, inputs: list[str], settings: str = "") -> str:
        self.lines.append(_Line(kind, inputs, f"blob{len(self.lines)}", settings))
        return self.lines[-1].output

    def layer(self, node: Node, inputs: list[str]) -> str:
        layer = node.layer
        match layer:
            case Convolutional(xnor=False, antialiasing=0):
                return self._convolution(layer, inputs)
            case Maxpool(antialiasing=0, maxpool_depth=False):
                w, after = layer.window, layer.total_padding - layer.window.pad_x
                pads = f"3={w.pad_x} 13={w.pad_y} 14={after} 15={after} 5=1"
                settings = f"0=0 1={w.size_x} 2={w.stride_x} 12={w.stride_y} {pads}"
                return self.add("Pooling", inputs, settings)
            case Avgpool():
                means = self.add("Pooling", inputs, "0=1 4=1")
                return self.add("Reshape", [means], f"0=1 1=1 2={node.shape.c}")
            case Route() | Dropout():
                pieces = zip(inputs, node.inputs, layer.pieces(*node.inputs), strict=True)
                parts = [
                    blob if count == x.c else self._channels(blob, first, count)
                    for blob, x, (first, count) in pieces
                ]
                return parts[0] if len(parts) == 1 else self.add("Concat", parts, "0=0")
            case Shortcut() if len(set(node.inputs)) == 1 and not layer.weighted:
                return self._activated(self.add("Eltwise", inputs, "0=1"), layer.activation)
            case ScaleChannels():
                return self._activated(self.add("BinaryOp", inputs[::-1], "0=2"), layer.activation)
            case Upsample() if layer.stride > 0 and layer.scale == 1:
                return self.add("Interp", inputs, f"0=1 1={layer.stride}.0 2={layer.stride}.0")
            case Softmax(tree="", spatial=False) if layer.groups == 1 and layer.temperature == 1:
                return self.add("Softmax", [self.add("Flatten", inputs)], "0=0 1=1")
        raise CannotRun(f"the converter lacks the {layer.title}")

    def _convolution(self, layer: Convolutional, inputs: list[str]) -> str:
        w, (filters, biases) = layer.window, folded(self.model, layer)
        self.arrays += [FLOAT32_TAG, filters.tobytes(), biases.tobytes()]
        settings = (
            f"0={layer.filters} 1={layer.size} 2={w.dilation_x} 3={w.stride_x} 13={w.stride_y} "
            f"4={w.pad_x} 5=1 6={filters.size} {FUSED.get(layer.activation, '')}"
        )
        if layer.groups > 1:
            blob = self.add("ConvolutionDepthWise", inputs, f"{settings} 7={layer.groups}")
        else:
            blob = self.add("Convolution", inputs, settings)
        return blob if layer.activation in FUSED else self._activated(blob, layer.activation)

    def _channels(self, blob: str, first: int, count: int) -> str:
        return self.add("Crop", [blob], f"-23309=1,{first} -23310=1,{first + count} -23311=1,0")

    def _activated(self, blob: str, activation: str) -> str:
        if activation == "linear":
            return blob
        if activation not in SEPARATE:
            raise CannotRun(f"the converter lacks activation={activation}")
        kind, settings = SEPARATE[activation]
        return self.add(kind, [blob], settings)


def write_ncnn(model: Model, outputs: list[int], layers: Path, weights: Path) -> list[str]:
    """Returns the names of the blobs of `outputs`."""
    writer = _Writer(model, [_Line("Input", [], INPUT_BLOB, "")])
    blobs = {INPUT: INPUT_BLOB}
    for node in model.graph.needed_nodes(outputs):
        blobs[node.index] = writer.layer(node, [blobs[source] for source in node.sources])
    text, names = _with_splits(writer.lines, [blobs[index] for index in outputs])
    layers.write_text(text)
    weights.write_bytes(b"".join(writer.arrays))
    return names


def _with_splits(lines: list[_Line], results: list[str]) -> tuple[str, list[str]]:
    """A blob may have one reader only, so a Split makes a name for each."""
    readers = Counter([*results, *(blob for line in lines for blob in line.inputs)])
    unread: dict[str, list[str]] = {}
    text, blob_count = [], 0
    for line in lines:
        blob, inputs = line.output, [unread[source].pop() for source in line.inputs]
        text.append(f"{line.kind} {blob} {len(inputs)} 1 {' '.join(inputs)} {blob} {line.settings}")
        unread[blob] = [blob]
        if readers[blob] > 1:
            unread[blob] = [f"{blob}_{reader}" for reader in range(readers[blob])]
            text.append(f"Split split_{blob} 1 {readers[blob]} {blob} {' '.join(unread[blob])}")
            blob_count += readers[blob]
    header = [str(MAGIC), f"{len(text)} {len(lines) + blob_count}"]
    return "\n".join([*header, *text, ""]), [unread[blob].pop() for blob in results]

"""`Net`: a Darknet network behind the methods of OpenCV's."""

import threading
import time
from collections.abc import Sequence
from typing import Any, NamedTuple, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from numba_darknet.compat._rows import Array, head_rows, suppress_in_place
from numba_darknet.compat.dnn import _choices
from numba_darknet.compat.dnn._blob import Scalar, per_channel
from numba_darknet.compat.dnn._layers import Layer, Stage, layers_of
from numba_darknet.compat.dnn._runner import Runner
from numba_darknet.errors import Place
from numba_darknet.graph.graph import Graph
from numba_darknet.graph.head import Head
from numba_darknet.graph.layer import Shape
from numba_darknet.inference.arguments import real_array
from numba_darknet.layers.heads.anchored import CLASSES, OBJECTNESS
from numba_darknet.model.model import Model
from numba_darknet.system.forking import no_fork
from numba_darknet.targets.base import Target


class Pruning(NamedTuple):
    """What a head does to confidences: it zeroes the small ones, and with `nms` the beaten."""

    thresh: float
    nms: float


class Net:
    """What `readNetFromDarknet` and `readNet` return. It runs on the CPU unless told otherwise."""

    def __init__(self, _graph: Graph, _model: Model | None, _pruning: dict[int, Pruning]) -> None:
        self.graph, self._model, self._pruning = _graph, _model, _pruning
        self._layers, self._unread = layers_of(_graph)
        self._ids = {layer.name: number for number, layer in enumerate(self._layers)}
        self._target_id: int | None = None
        self._target: Target | None = None
        self._runner: Runner | None = None
        self._blob: Array | None = None
        self._nanoseconds = 0
        self._turn = threading.Lock()

    def setInput(
        self, blob: ArrayLike, name: str = "", scalefactor: float = 1.0, mean: Scalar = 0.0
    ) -> None:
        """Keeps `(blob - mean) * scalefactor` for `forward`. It is (N, C, H, W), of any size."""
        if name not in ("", "data"):
            raise Place("name").error(
                f"no input is called {name!r}.", 'Leave it out, or use "data".'
            )
        x = real_array("blob", blob)
        if x.ndim != 4 or not x.size:
            raise Place("blob").error(
                f"its shape is {x.shape}, not (N, C, H, W).", "Make it with blobFromImage."
            )
        means = per_channel("mean", mean, x.shape[1])
        if scalefactor == 1 and not means.any():
            self._blob = x.copy()
        else:
            self._blob = (x - means[:, None, None]) * np.float32(scalefactor)

    @overload
    def forward(self, outputName: str | None = None) -> Array: ...
    @overload
    def forward(self, outputName: list[str] | tuple[str, ...]) -> tuple[Array, ...]: ...
    @overload
    def forward(self, *, outBlobNames: Sequence[str]) -> tuple[Array, ...]: ...
    def forward(
        self,
        outputName: str | Sequence[str] | None = None,
        *,
        outBlobNames: Sequence[str] | None = None,
    ) -> Array | tuple[Array, ...]:
        """The output of the last layer or of a named one; for a list of names, a tuple.

        A head gives a row for each prediction: x, y, w, h, the objectness, and each class's
        confidence. Several pictures add an axis in front.
        """
        if self._blob is None:
            raise Place("forward").error("there is no input.", "Call setInput first.")
        asked = outputName if outBlobNames is None else outBlobNames
        if asked is None or isinstance(asked, str):
            return self.outputs_of(self._blob, [asked or self._layers[-1].name])[0]
        return self.outputs_of(self._blob, list(asked) or [self._layers[-1].name])

    def getLayerNames(self) -> tuple[str, ...]:
        """All but the input's, so the layer with id `i` is at `i - 1`."""
        return tuple(layer.name for layer in self._layers[1:])

    def getUnconnectedOutLayers(self) -> NDArray[np.int32]:
        """The ids of the heads, and of other layers that none reads."""
        return np.array(self._unread, np.int32)

    def getUnconnectedOutLayersNames(self) -> tuple[str, ...]:
        """The names of the heads, and of other layers that none reads."""
        return tuple(self._layers[number].name for number in self._unread)

    def getLayerId(self, layer: str) -> int:
        """-1 if no layer has that name."""
        return self._ids.get(layer, -1)

    def getLayer(self, layerId: int | str) -> Layer:
        """A layer's `name` and `type`, by its id or name."""
        number = self.getLayerId(layerId) if isinstance(layerId, str) else layerId
        if number not in range(len(self._layers)):
            outputs = ", ".join(self.getUnconnectedOutLayersNames())
            raise Place(self.graph.path).error(
                f"the network has no layer {layerId!r}.",
                f"Its outputs are {outputs}; getLayerNames() lists the rest.",
            )
        return self._layers[number]

    def getLayerTypes(self) -> tuple[str, ...]:
        """Each type that occurs, once."""
        return (*sorted({layer.type for layer in self._layers[1:]}), "__NetInputLayer__")

    def getLayersCount(self, layerType: str) -> int:
        """How many layers have that type."""
        return sum(layer.type == layerType for layer in self._layers)

    def getPerfProfile(self) -> tuple[int, NDArray[np.float64]]:
        """The last pass's time in nanoseconds, which are OpenCV's ticks, and each layer's share.

        A pass is one native call. So, as with layers that OpenCV fuses, the first has all of it.
        """
        timings = np.zeros(len(self._layers) - 1)
        timings[0] = self._nanoseconds
        return self._nanoseconds, timings

    def empty(self) -> bool:
        """Never true: a cfg without layers is refused."""
        return not self.graph.nodes

    def setPreferableBackend(self, backendId: int) -> None:
        """There is one engine. Until a target is set, `DNN_BACKEND_CUDA` asks for the GPU."""
        _choices.check_backend(backendId)
        if self._target_id is None:
            wants_gpu = backendId == _choices.DNN_BACKEND_CUDA
            self._use(_choices.open_choice(_choices.DNN_TARGET_CUDA) if wants_gpu else None)

    def setPreferableTarget(self, targetId: int) -> None:
        """`DNN_TARGET_CPU`, `DNN_TARGET_CUDA` or `..._CUDA_FP16`. A missing GPU is an error."""
        if targetId != self._target_id:
            self._use(_choices.open_choice(targetId))
            self._target_id = targetId

    def enableWinograd(self, useWinograd: bool) -> None:
        """Accepted for scripts' sake: the engine chooses, and results agree to rounding."""

    def enableFusion(self, fusion: bool) -> None:
        """Accepted for scripts' sake: any layer's output can be asked for, fused or not."""

    def _use(self, target: Target | None) -> None:
        with no_fork, self._turn:
            if target is not self._target:
                self._target, self._runner = target, None

    def outputs_of(self, x: Array, names: Sequence[Any], nms: bool = True) -> tuple[Array, ...]:
        """What `forward` and the `Model` classes call. OpenCV has no such method."""
        layers = [self.getLayer(name) for name in names]
        if self._model is None:
            raise Place(self.graph.path).error(
                "the network was read without weights.", "Give the .weights file too."
            )
        with no_fork, self._turn:
            if self._runner is None:
                target = self._target or _choices.open_choice(_choices.DNN_TARGET_CPU)
                self._runner = Runner(self._model, target)
            runner, start = self._runner, time.perf_counter_ns()
            values = runner.run(x, layers)
        shape = Shape(*x.shape[1:])
        outputs = tuple(
            self._presented(layer, y, shape, nms) for layer, y in zip(layers, values, strict=True)
        )
        self._nanoseconds = time.perf_counter_ns() - start
        return outputs

    def _presented(self, layer: Layer, y: Array, network: Shape, nms: bool) -> Array:
        if layer.stage is Stage.CHANNELS_LAST:
            return np.ascontiguousarray(np.moveaxis(y, 1, -1))
        if layer.stage is not Stage.ROWS:
            return y
        head, pruning = self.graph.nodes[layer.section].layer, self._pruning[layer.section]
        assert isinstance(head, Head)
        pictures = [head_rows(head, output, network, pruning.thresh) for output in y]
        if nms and pruning.nms:
            for rows in pictures:
                suppress_in_place(rows[:, :OBJECTNESS], rows[:, CLASSES:], pruning.nms)
        return pictures[0] if len(pictures) == 1 else np.stack(pictures)

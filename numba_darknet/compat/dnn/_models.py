"""OpenCV's high-level classes: a network together with the way to prepare its pictures."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from numba_darknet.compat._rows import Array
from numba_darknet.compat.dnn._blob import Scalar, Size, blobFromImage, checked_size, per_channel
from numba_darknet.compat.dnn._boxes import NMSBoxes, NMSBoxesBatched, Vector
from numba_darknet.compat.dnn._net import Net
from numba_darknet.compat.dnn._reading import readNet
from numba_darknet.errors import Place
from numba_darknet.formats.files import StrPath
from numba_darknet.layers.heads.anchored import CLASSES, OBJECTNESS
from numba_darknet.layers.heads.masked import Masked

_FAR = 2**30  # pixels; an infinite box must not wrap round


class Model:
    """Takes a `Net`, or the files for `readNet`. Without an input size it uses the cfg's."""

    def __init__(
        self, model: Net | StrPath = "", config: StrPath = "", *, network: Net | None = None
    ) -> None:
        self._net = network or (model if isinstance(model, Net) else readNet(model, config))
        self._names = self._net.getUnconnectedOutLayersNames()
        self.setInputParams()

    def setInputParams(
        self,
        scale: float = 1.0,
        size: Size = None,
        mean: Scalar = None,
        swapRB: bool = False,
        crop: bool = False,
    ) -> None:
        """Sets all that `blobFromImage` takes; what is left out goes back to its default."""
        self._scale: Scalar = scale
        self._size, self._mean, self._swap, self._crop = checked_size(size), mean, swapRB, crop

    def setInputSize(
        self, size: Size | int = None, height: int | None = None, *, width: int | None = None
    ) -> Self:
        """Takes `(width, height)`, or the two apart."""
        both: Any = size if height is None else (size if width is None else width, height)
        self._size = checked_size(both)
        return self

    def setInputScale(self, scale: Scalar) -> Self:
        """One factor for all channels, or one for each."""
        self._scale = scale
        return self

    def setInputMean(self, mean: Scalar) -> Self:
        """What is taken from each channel before it is scaled."""
        self._mean = mean
        return self

    def setInputSwapRB(self, swapRB: bool) -> Self:
        """Darknet's networks take RGB, so this is needed for OpenCV's BGR pictures."""
        self._swap = swapRB
        return self

    def setInputCrop(self, crop: bool) -> Self:
        """Whether the middle of a picture is cut out, in place of stretching all of it."""
        self._crop = crop
        return self

    def setOutputNames(self, outNames: Sequence[str]) -> Self:
        """The layers whose outputs count."""
        self._names = tuple(outNames)
        return self

    def setPreferableBackend(self, backendId: int) -> Self:
        """See `Net.setPreferableBackend`."""
        self._net.setPreferableBackend(backendId)
        return self

    def setPreferableTarget(self, targetId: int) -> Self:
        """See `Net.setPreferableTarget`."""
        self._net.setPreferableTarget(targetId)
        return self

    def enableWinograd(self, useWinograd: bool) -> Self:
        """See `Net.enableWinograd`."""
        return self

    def predict(self, frame: NDArray[Any]) -> tuple[Array, ...]:
        """The network's outputs for one picture."""
        return self._net.outputs_of(self._blob(frame), self._names)

    def _blob(self, frame: NDArray[Any]) -> Array:
        shape = self._net.graph.input
        size, scales = self._size or (shape.w, shape.h), per_channel("scale", self._scale, shape.c)
        if not scales[1:].any():
            return blobFromImage(frame, scales[0], size, self._mean, self._swap, self._crop)
        blob: Array = blobFromImage(frame, 1.0, size, self._mean, self._swap, self._crop)
        return blob * per_channel("scale", self._scale, blob.shape[1])[:, None, None]


class DetectionModel(Model):
    """A `Model` whose network ends in detection heads."""

    _across_classes = False

    def setNmsAcrossClasses(self, value: bool) -> Self:
        """Whether a box suppresses those of other classes too."""
        self._across_classes = bool(value)
        return self

    def getNmsAcrossClasses(self) -> bool:
        """What `setNmsAcrossClasses` has set."""
        return self._across_classes

    def predict(self, frame: NDArray[Any]) -> tuple[Array, ...]:
        """The heads' rows for one picture. They suppress nothing, as that is left to `detect`."""
        return self._net.outputs_of(self._blob(frame), self._names, nms=False)

    def detect(
        self, frame: NDArray[Any], confThreshold: float = 0.5, nmsThreshold: float = 0.0
    ) -> tuple[Vector, Vector, Vector]:
        """Class ids, confidences, and boxes as left, top, width and height within the picture.

        They come class by class, best first. With nothing found, all three are empty tuples.
        """
        least, rows = np.float32(confThreshold), self._rows(frame)
        if all(isinstance(head, Masked) for head in self._net.graph.heads):
            rows = rows[rows[:, OBJECTNESS] >= least]  # their confidences never exceed it
        rows = rows[rows[:, CLASSES:].max(axis=1) >= least]
        class_ids, confidences = rows[:, CLASSES:].argmax(axis=1), rows[:, CLASSES:].max(axis=1)
        boxes = _in_pixels(rows[:, :OBJECTNESS], *np.shape(frame)[1::-1])

        kept = np.arange(len(rows))
        if nmsThreshold and self._across_classes:
            kept = np.array(NMSBoxes(boxes, confidences, confThreshold, nmsThreshold), np.intp)
        elif nmsThreshold:
            best = NMSBoxesBatched(boxes, confidences, class_ids, confThreshold, nmsThreshold)
            kept = np.array(best, np.intp)
            kept = kept[np.argsort(class_ids[kept], kind="stable")]
        if not len(kept):
            return (), (), ()
        return class_ids[kept].astype(np.int32), confidences[kept], boxes[kept]

    def _rows(self, frame: NDArray[Any]) -> Array:
        net = self._net
        heads = [name for name in self._names if net.getLayer(name).type == "Region"]
        if not heads:
            raise Place(net.graph.path).error(
                "no output is a [yolo] or [region], so it cannot detect.",
                "Use a detector's cfg, or a ClassificationModel.",
            )
        return np.concatenate(net.outputs_of(self._blob(frame), heads, nms=False))


class ClassificationModel(Model):
    """A `Model` whose network gives a score for each class."""

    _softmax = False

    def setEnableSoftmaxPostProcessing(self, enable: bool) -> Self:
        """For a network that does not end in a [softmax] of its own."""
        self._softmax = bool(enable)
        return self

    def getEnableSoftmaxPostProcessing(self) -> bool:
        """What `setEnableSoftmaxPostProcessing` has set."""
        return self._softmax

    def classify(self, frame: NDArray[Any]) -> tuple[int, float]:
        """The likeliest class and its score."""
        if self._net.graph.heads or len(self._names) != 1:
            raise Place(self._net.graph.path).error(
                "the network detects, or has several outputs, so it cannot classify.",
                "Use a classifier's cfg, or a DetectionModel.",
            )
        scores = self.predict(frame)[0].ravel()
        best = int(scores.argmax())
        return best, float(
            1 / np.exp(scores - scores[best]).sum() if self._softmax else scores[best]
        )


def _in_pixels(boxes: Array, width: int, height: int) -> NDArray[np.int32]:
    """As in OpenCV, numbers are rounded down, and a box that starts outside is moved in whole."""
    frame = np.array([width, height], np.int32)
    scaled = boxes.reshape(-1, 2, 2) * frame.astype(np.float32)
    centres, sizes = np.fmax(np.fmin(scaled, _FAR), -_FAR).astype(np.int32).transpose(1, 0, 2)
    corners = np.maximum(np.minimum(centres - sizes // 2, frame - 1), 0)
    return np.hstack([corners, np.maximum(np.minimum(sizes, frame - corners), 1)])

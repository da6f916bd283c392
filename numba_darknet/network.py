"""A loaded network: forward passes, detection and classification."""

import copy
import os
import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from numba_darknet.arguments import fraction, input_rows, whole_number
from numba_darknet.classifier import label_count, label_tree, require_classifier
from numba_darknet.data.resize import fit, fit_centre, undo_letterbox
from numba_darknet.errors import Place
from numba_darknet.formats.files import StrPath
from numba_darknet.formats.names import number_names, read_names
from numba_darknet.formats.pictures import Picture, read_picture
from numba_darknet.formats.tree import Tree
from numba_darknet.graph.graph import Graph
from numba_darknet.model import Model, read_graph
from numba_darknet.plan.fitting import fitted
from numba_darknet.plan.inference import plan_inference
from numba_darknet.plan.states import clear_states
from numba_darknet.results import Detection, Label
from numba_darknet.scoring.nms import suppress
from numba_darknet.scoring.top_k import along_ancestors, ranking
from numba_darknet.targets.base import Target
from numba_darknet.targets.choice import open_target


class Network:
    """What `load` returns. Calls from several threads take turns."""

    names: list[str]
    """The class names, or the class numbers as text."""

    def __init__(
        self, _model: Model, _target: Target, _batch: int, _outputs: list[int], _names: list[str]
    ) -> None:
        self.names = _names
        self._model, self._graph = _model, _model.graph
        self._target, self._outputs = _target, _outputs
        self._batch = _batch * self._graph.net.time_steps if self._graph.recurrent else _batch
        self._stepwise: Network | None = None
        # `detect` needs the heads, whichever layers `forward` was asked for.
        computed = [*_outputs, *(head.index for head in self._graph.heads)]
        computed += [self._graph.last_output] if label_count(self._graph) else []  # for `classify`
        self._plan, self._memory = fitted(
            _target,
            lambda: plan_inference(self._graph, _model.arrays, _target, self._batch, computed),
            Place(self._graph.path),
            lambda: "Use a smaller batch, width or height.",
        )
        self._program = self._memory.program(self._plan.forward)
        self._turn = threading.Lock()

    def forward(self, x: ArrayLike) -> list[NDArray[np.float32]]:
        """The outputs for any number of rows of `x`, which is (N, C, H, W) or (N, inputs).

        A recurrent network takes `batch` x `time_steps` rows, of which row `t * batch + s` is
        stream s at step t, and keeps its state for the next call.
        """
        rows, steps = input_rows(x, self._graph.input), self._graph.net.time_steps
        if self._graph.recurrent and len(rows) != self._batch:
            raise Place("x").error(
                f"it has {len(rows)} rows, but this recurrent network takes {self._batch}: "
                f"batch={self._batch // steps} x time_steps={steps}.",
                "Give that many, or load it with another batch.",
            )
        return self._compute(rows, self._outputs)

    def reset_state(self) -> None:
        """Makes a recurrent network forget all earlier calls."""
        with self._turn:
            clear_states(self._memory, self._plan.states)
            if self._stepwise is not None:
                self._stepwise.reset_state()

    def detect(
        self, image: Picture, thresh: float = 0.25, nms: float = 0.45, letterbox: bool | None = None
    ) -> list[Detection]:
        """The objects in a path, PIL image or RGB uint8 array, best first.

        `nms` is the overlap above which the weaker of two boxes goes; 0 keeps all, as in Darknet.
        Without `letterbox`, the cfg's `letter_box` decides.
        """
        graph, shape = self._graph, self._graph.input
        thresh, nms = fraction("thresh", thresh), fraction("nms", nms)
        if not graph.heads:
            raise Place(graph.path).error(
                "the network has no [yolo] or [region], so it cannot detect.",
                "Use a detector's cfg, or call classify or forward.",
            )
        letterbox = graph.net.letter_box if letterbox is None else letterbox
        picture = read_picture(image, shape.c)
        height, width = picture.shape[:2]
        x = np.empty((1, *shape), np.float32)
        fit(picture, x[0], letterbox)

        outputs = self._compute(x, [head.index for head in graph.heads])
        found = [h.decode(y[0], thresh, shape) for h, y in zip(graph.heads, outputs, strict=True)]
        boxes, scores, class_ids = (np.concatenate(parts) for parts in zip(*found, strict=True))
        finite = np.isfinite(boxes).all(axis=1)
        boxes, scores, class_ids = boxes[finite], scores[finite], class_ids[finite]
        if letterbox:
            boxes = undo_letterbox(boxes, (width, height), (shape.w, shape.h))
        kept = suppress(boxes, scores, class_ids, nms or 1.0, graph.heads[-1].distance_power())

        centres, halves = boxes[kept, :2].astype(float), boxes[kept, 2:].astype(float) / 2
        corners = np.hstack([centres - halves, centres + halves]) * (width, height, width, height)
        columns = class_ids[kept], scores[kept], boxes[kept], corners
        return [
            Detection(class_id, self.names[class_id], score, tuple(box), tuple(xyxy))
            for class_id, score, box, xyxy in zip(*(part.tolist() for part in columns), strict=True)
        ]

    def classify(self, image: Picture, top: int = 5) -> list[Label]:
        """The `top` likeliest classes of a path, PIL image or RGB uint8 array, best first.

        As in Darknet, the network sees the middle of the picture. With a tree, a class's
        confidence includes those of the classes below it.
        """
        top, scores = whole_number("top", top, 1), self._class_scores(image)
        return [Label(i, self.names[i], float(scores[i])) for i in ranking(scores)[:top].tolist()]

    def save(self, path: StrPath) -> None:
        """Writes a Darknet .weights file, with the arrays exactly as they were loaded."""
        self._model.save(path)

    @cached_property
    def _label_tree(self) -> Tree | None:
        return label_tree(self._graph)

    def _class_scores(self, image: Picture) -> NDArray[np.float32]:
        graph = self._graph
        require_classifier(graph)
        x = np.empty((1, *graph.input), np.float32)
        fit_centre(read_picture(image, graph.input.c), x[0])
        scores = self._compute(x, [graph.last_output])[0].ravel()
        if not np.isfinite(scores).all():
            raise Place(graph.path).error(
                "the network's output is not finite.", "Check that the weights are this cfg's."
            )
        return along_ancestors(scores, self._label_tree.parents) if self._label_tree else scores

    def _one_step_at_a_time(self) -> "Network":
        """A twin for single pictures, each of which is the next step of one stream."""
        with self._turn:
            if self._stepwise is None:
                model = copy.copy(self._model)
                model.graph = replace(self._graph, net=replace(self._graph.net, time_steps=1))
                self._stepwise = Network(model, self._target, 1, self._outputs, self.names)
            return self._stepwise

    def _compute(self, x: NDArray[np.float32], layers: list[int]) -> list[NDArray[np.float32]]:
        if self._graph.recurrent and len(x) != self._batch:
            return self._one_step_at_a_time()._compute(x, layers)
        nodes = [self._graph.nodes[index] for index in layers]
        shapes = [(node.shape.size,) if node.layer.FLAT else node.shape for node in nodes]
        results = [np.empty((len(x), *shape), np.float32) for shape in shapes]
        with self._turn:
            for start in range(0, len(x), self._batch):
                rows = slice(start, start + self._batch)
                parts = zip(layers, results, strict=True)
                outputs = [(self._plan.outputs[index], result[rows]) for index, result in parts]
                self._memory.run(self._program, [(self._plan.input, x[rows])], outputs)
        return results


def load(
    cfg: StrPath,
    weights: StrPath | None = None,
    *,
    device: str = "auto",
    batch: int = 1,
    size: tuple[int, int] | None = None,
    threads: int | None = None,
    outputs: Sequence[int] | None = None,
    precision: str = "fp32",
    workspace_mb: float | None = None,
    names: StrPath | Sequence[str] | None = None,
    _overrides: Mapping[str, object] | None = None,
) -> Network:
    """Reads a network and makes it ready to run. Without `weights` they are random.

    `batch` and `size`, a width and a height, override the cfg's. `outputs` are the layers whose
    values `forward` returns: by default the detection heads, else the last layer before [cost].
    `names` is a .names file or a list.
    """
    batch = whole_number("batch", batch, 1)
    target = open_target(device, threads, precision, workspace_mb)
    graph = read_graph(cfg, _overrides, None if size is None else _checked_size(size))
    count = len(graph.nodes)
    layers = graph.default_outputs
    if outputs is not None:
        layers = [whole_number("outputs", index, -count, count - 1) % count for index in outputs]
    model = Model(graph, weights, training=False)
    return Network(model, target, batch, layers, _class_names(graph, names))


def _checked_size(size: tuple[int, int]) -> tuple[int, int]:
    if np.shape(size) != (2,):
        raise Place("size").error(f"{size!r} will not do.", "Give (width, height).")
    return whole_number("size", size[0], 1), whole_number("size", size[1], 1)


def _class_names(graph: Graph, names: StrPath | Sequence[str] | None) -> list[str]:
    classes = graph.classes or label_count(graph)
    if names is None:
        return number_names(classes)
    if isinstance(names, str | os.PathLike):
        return read_names(names, classes or None)
    if classes and len(names) != classes:
        cause = f"it holds {len(names)} names, but {graph.path} has {classes} classes."
        raise Place("names").error(cause, "Give one name for each class.")
    return [str(name) for name in names]

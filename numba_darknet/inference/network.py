"""A loaded network: forward passes, detection and classification."""

import os
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from functools import cached_property, partial
from typing import Any, NoReturn, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from numba_darknet import zoo
from numba_darknet.data.batching import Pixels, is_many, read_batches
from numba_darknet.data.resize import Size, fit, fit_centre
from numba_darknet.errors import Place
from numba_darknet.formats.files import StrPath
from numba_darknet.formats.names import number_names, read_names
from numba_darknet.formats.pictures import Picture, read_picture
from numba_darknet.formats.tree import Tree
from numba_darknet.graph.graph import Graph
from numba_darknet.inference.arguments import fraction, input_rows, whole_number
from numba_darknet.model.classifier import label_count, label_tree, require_classifier
from numba_darknet.model.model import Model, read_graph
from numba_darknet.plan.fitting import fitted
from numba_darknet.plan.inference import plan_inference
from numba_darknet.plan.states import clear_states
from numba_darknet.postprocess.detections import Reading, require_detector
from numba_darknet.postprocess.results import Detection, Label
from numba_darknet.postprocess.top_k import along_ancestors, ranking
from numba_darknet.system.forking import no_fork
from numba_darknet.targets.base import Target
from numba_darknet.targets.choice import open_target
from numba_darknet.targets.cpu.target import CpuTarget

Result = TypeVar("Result")
Outputs = list[NDArray[np.float32]]
Fit = Callable[..., None]  # takes a picture, a row of the input, and `threads`


class Network:
    """A network that is ready to run. `load` makes one; this name is for annotations.

    Calls from several threads take turns. Its memory is freed when the last reference to it goes.
    """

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

    @property
    def input_shape(self) -> tuple[int, ...]:
        """The shape of one row of `forward`'s `x`: (channels, height, width), or (inputs,)."""
        shape = self._graph.input
        return (shape.c,) if self._graph.net.flat and shape.size == shape.c else tuple(shape)

    def __repr__(self) -> str:
        classes = f", {len(self.names)} classes" if len(self.names) > 1 else ""
        return (
            f"<Network {os.fspath(self._graph.path)!r}: input {self.input_shape}{classes}, "
            f"batch {self._batch}, on {self._target.name}>"
        )

    def __reduce__(self) -> NoReturn:
        raise TypeError(
            "A Network cannot be pickled or copied. Call load() in each process, "
            "such as in a pool's initializer."
        )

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
        with no_fork, self._turn:
            clear_states(self._memory, self._plan.states)
            if self._stepwise is not None:
                self._stepwise.reset_state()

    # To a type checker a path and an array are iterables too, so one picture has to come first.
    @overload
    def detect(  # type: ignore[overload-overlap]
        self, image: Picture, thresh: float = ..., nms: float = ..., letterbox: bool | None = ...
    ) -> list[Detection]: ...
    @overload
    def detect(
        self,
        image: Iterable[Picture],
        thresh: float = ...,
        nms: float = ...,
        letterbox: bool | None = ...,
    ) -> list[list[Detection]]: ...
    def detect(
        self,
        image: Picture | Iterable[Picture],
        thresh: float = 0.25,
        nms: float = 0.45,
        letterbox: bool | None = None,
    ) -> list[Detection] | list[list[Detection]]:
        """The objects in a path, PIL image or RGB uint8 array, best first.

        An iterable of pictures, or an (N, H, W, 3) array, gives such a list for each. They are
        computed `batch` at a time, while threads decode the next files.

        `thresh` is the confidence that a box must exceed. `nms` is the overlap above which the
        weaker of two boxes goes; 0 keeps all, as in Darknet. `letterbox` keeps the picture's
        proportions; without it, the cfg's `letter_box` decides.
        """
        graph = self._graph
        thresh, nms = fraction("thresh", thresh), fraction("nms", nms)
        require_detector(graph)
        letterbox = graph.net.letter_box if letterbox is None else letterbox
        reading = Reading(graph, self.names, thresh, nms, letterbox, self._model.origin)
        heads = [head.index for head in graph.heads]
        return self._see(image, partial(fit, letterbox=letterbox), heads, reading.detections)

    @overload
    def classify(self, image: Picture, top: int = ...) -> list[Label]: ...  # type: ignore[overload-overlap]
    @overload
    def classify(self, image: Iterable[Picture], top: int = ...) -> list[list[Label]]: ...
    def classify(
        self, image: Picture | Iterable[Picture], top: int = 5
    ) -> list[Label] | list[list[Label]]:
        """The `top` likeliest classes of a path, PIL image or RGB uint8 array, best first.

        Several pictures give such a list for each, as in `detect`. As in Darknet, the network sees
        the middle of the picture. With a tree, a class's confidence includes those below it.
        """
        top = whole_number("top", top, 1)
        require_classifier(self._graph)

        def labels(outputs: Outputs, size: Size) -> list[Label]:
            scores = self._scores(outputs, size)
            best = ranking(scores)[:top].tolist()
            return [Label(i, self.names[i], float(scores[i])) for i in best]

        return self._see(image, fit_centre, [self._graph.last_output], labels)

    def save(self, path: StrPath) -> None:
        """Writes a Darknet .weights file, with the arrays exactly as they were loaded."""
        self._model.save(path)

    @cached_property
    def _label_tree(self) -> Tree | None:
        return label_tree(self._graph)

    def _class_scores(self, image: Picture) -> NDArray[np.float32]:
        require_classifier(self._graph)
        pixels = read_picture(image, self._graph.input.c, padded=True)
        return self._see_batch([pixels], fit_centre, [self._graph.last_output], self._scores)[0]

    def _scores(self, outputs: Outputs, size: Size) -> NDArray[np.float32]:
        scores = outputs[0].ravel()
        if not np.isfinite(scores).all():
            raise Place(self._graph.path).error(
                "the network's output is not finite.", "Check that the weights are this cfg's."
            )
        return along_ancestors(scores, self._label_tree.parents) if self._label_tree else scores

    def _see(
        self, image: Any, fit: Fit, layers: list[int], read: Callable[[Outputs, Size], Result]
    ) -> Result | list[Result]:
        """What `read` makes of those layers' outputs, for one picture or for each of many."""
        channels = self._graph.input.c
        if not is_many(image):
            with no_fork:
                pixels = read_picture(image, channels, padded=True)
                return self._see_batch([pixels], fit, layers, read)[0]
        # For a recurrent network, each picture is the next step of one stream.
        size = 1 if self._graph.recurrent else self._batch
        with closing(read_batches(image, channels, size)) as batches:
            return [one for batch in batches for one in self._see_batch(batch, fit, layers, read)]

    @no_fork
    def _see_batch(
        self,
        pictures: list[Pixels],
        fit: Fit,
        layers: list[int],
        read: Callable[[Outputs, Size], Result],
    ) -> list[Result]:
        threads = self._target.threads if isinstance(self._target, CpuTarget) else 1
        x = np.empty((len(pictures), *self._graph.input), np.float32)
        for index, picture in enumerate(pictures):
            fit(picture, x[index], threads=threads)
        outputs = self._compute(x, layers)
        return [
            read([output[index] for output in outputs], (picture.shape[1], picture.shape[0]))
            for index, picture in enumerate(pictures)
        ]

    def _one_step_at_a_time(self) -> "Network":
        """A twin for single pictures, each of which is the next step of one stream."""
        with no_fork, self._turn:
            if self._stepwise is None:
                model = self._model.stepwise(self._graph)
                self._stepwise = Network(model, self._target, 1, self._outputs, self.names)
            return self._stepwise

    def _compute(self, x: NDArray[np.float32], layers: list[int]) -> list[NDArray[np.float32]]:
        if self._graph.recurrent and len(x) != self._batch:
            return self._one_step_at_a_time()._compute(x, layers)
        nodes = [self._graph.nodes[index] for index in layers]
        shapes = [(node.shape.size,) if node.layer.FLAT else node.shape for node in nodes]
        results = [np.empty((len(x), *shape), np.float32) for shape in shapes]
        with no_fork, self._turn:
            for start in range(0, len(x), self._batch):
                rows = slice(start, start + self._batch)
                parts = zip(layers, results, strict=True)
                outputs = [(self._plan.outputs[index], result[rows]) for index, result in parts]
                self._memory.run(self._program, [(self._plan.input, x[rows])], outputs)
        return results


@no_fork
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

    `cfg` may be an official model's name, such as "yolov4-tiny", which brings its weights and
    class names. They are fetched on first use; `nd models` lists the names.
    """
    batch = whole_number("batch", batch, 1)
    target = open_target(device, threads, precision, workspace_mb)
    cfg, weights, official_names = zoo.resolve(cfg, weights)
    names = official_names if names is None else names
    graph = read_graph(cfg, _overrides, None if size is None else _checked_size(size))
    count = len(graph.nodes)
    layers = graph.default_outputs
    if outputs is not None:
        layers = [whole_number("outputs", index, -count, count - 1) % count for index in outputs]
    model = Model(graph, weights, training=False)
    return Network(model, target, batch, layers, class_names(graph, names))


def _checked_size(size: tuple[int, int]) -> tuple[int, int]:
    if np.shape(size) != (2,):
        raise Place("size").error(f"{size!r} will not do.", "Give (width, height).")
    return whole_number("size", size[0], 1), whole_number("size", size[1], 1)


def class_names(graph: Graph, names: StrPath | Sequence[str] | None) -> list[str]:
    classes = graph.classes or label_count(graph)
    if names is None:
        return number_names(classes)
    if isinstance(names, str | os.PathLike):
        return read_names(names, classes or None)
    if classes and len(names) != classes:
        cause = f"it holds {len(names)} names, but {graph.path} has {classes} classes."
        raise Place("names").error(cause, "Give one name for each class.")
    return [str(name) for name in names]

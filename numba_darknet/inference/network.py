"""A loaded network: forward passes, detection and classification."""

import os
from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import NoReturn, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from numba_darknet import zoo
from numba_darknet.data.batching import Pixels, is_many, read_batches
from numba_darknet.data.resize import fit, fit_centre
from numba_darknet.errors import Place
from numba_darknet.formats.files import StrPath
from numba_darknet.formats.names import number_names, read_names
from numba_darknet.formats.pictures import Picture
from numba_darknet.graph.graph import Graph
from numba_darknet.inference.arguments import fraction, input_rows, input_size, whole_number
from numba_darknet.inference.engine import InferenceEngine
from numba_darknet.model.calibration import GivenCalibration
from numba_darknet.model.classifier import label_count, require_classifier
from numba_darknet.model.model import Model, read_graph
from numba_darknet.postprocess.detections import as_detections, decode
from numba_darknet.postprocess.nms import suppress
from numba_darknet.postprocess.results import Detection, Label
from numba_darknet.postprocess.top_k import along_ancestors, ranking
from numba_darknet.system.forking import no_fork
from numba_darknet.targets.choice import open_target


class Network:
    """A network that is ready to run. `load` makes one; this name is for annotations.

    Calls from several threads take turns. Its memory is freed when the last reference to it goes.
    """

    names: list[str]
    """The class names, or the class numbers as text."""

    def __init__(self, _engine: InferenceEngine, _names: list[str]) -> None:
        self.names = _names
        self.engine = _engine  # for the rest of the package; no part of the public interface

    @property
    def input_shape(self) -> tuple[int, ...]:
        """The shape of one row of `forward`'s `x`: (channels, height, width), or (inputs,)."""
        shape = self.engine.graph.input
        return (shape.c,) if self.engine.graph.net.flat and shape.size == shape.c else tuple(shape)

    def __repr__(self) -> str:
        classes = f", {len(self.names)} classes" if len(self.names) > 1 else ""
        return (
            f"<Network {os.fspath(self.engine.graph.path)!r}: input {self.input_shape}{classes}, "
            f"batch {self.engine.rows}, on {self.engine.target.name}>"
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
        engine, graph = self.engine, self.engine.graph
        rows, steps = input_rows(x, graph.input), graph.net.time_steps
        if graph.recurrent and len(rows) != engine.rows:
            raise Place("x").error(
                f"it has {len(rows)} rows, but this recurrent network takes {engine.rows}: "
                f"batch={engine.rows // steps} x time_steps={steps}.",
                "Give that many, or load it with another batch.",
            )
        return engine.run(rows, engine.outputs)

    def reset_state(self) -> None:
        """Makes a recurrent network forget all earlier calls."""
        self.engine.reset_state()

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
        engine, graph = self.engine, self.engine.graph
        thresh, nms = fraction("thresh", thresh), fraction("nms", nms)
        graph.require_detector()
        letterbox = graph.net.letter_box if letterbox is None else letterbox
        resize = partial(fit, letterbox=letterbox)
        heads, power = [head.index for head in graph.heads], graph.heads[-1].distance_power()

        results = []
        with closing(self._read(image)) as batches:
            for pictures in batches:
                with no_fork:
                    outputs = engine.run(engine.resized(pictures, resize), heads)
                    for index, picture in enumerate(pictures):
                        values = [output[index] for output in outputs]
                        size = picture.shape[1], picture.shape[0]
                        found = decode(graph, values, thresh, size, letterbox, engine.model.origin)
                        kept = suppress(found.boxes, found.scores, found.class_ids, nms, power)
                        results.append(as_detections(found, kept, self.names, size))
        return results if is_many(image) else results[0]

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
        require_classifier(self.engine.graph)

        results = []
        with closing(self._read(image)) as batches:
            for pictures in batches:
                for scores in class_scores(self.engine, pictures):
                    best = ranking(scores)[:top].tolist()
                    results.append([Label(i, self.names[i], float(scores[i])) for i in best])
        return results if is_many(image) else results[0]

    def save(self, path: StrPath) -> None:
        """Writes a Darknet .weights file, with the arrays exactly as they were loaded."""
        self.engine.model.save(path)

    def _read(self, image: Picture | Iterable[Picture]) -> Generator[list[Pixels]]:
        graph = self.engine.graph
        # For a recurrent network, each picture is the next step of one stream.
        return read_batches(image, graph.input.c, 1 if graph.recurrent else self.engine.rows)


@no_fork
def class_scores(engine: InferenceEngine, pictures: Sequence[Pixels]) -> list[NDArray[np.float32]]:
    """Each picture's confidence for each class of a classifier."""
    graph, tree = engine.graph, engine.label_tree
    (scores,) = engine.run(engine.resized(pictures, fit_centre), [graph.last_output])
    if not np.isfinite(scores).all():
        raise Place(graph.path).error(
            "the network's output is not finite.", "Check that the weights are this cfg's."
        )
    return [along_ancestors(row.ravel(), tree.parents) if tree else row.ravel() for row in scores]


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
    calibration: StrPath | None = None,
    workspace_mb: float | None = None,
    names: StrPath | Sequence[str] | None = None,
    _overrides: Mapping[str, object] | None = None,
) -> Network:
    """Reads a network and makes it ready to run. Without `weights` they are random.

    `batch` and `size`, a width and a height, override the cfg's. `outputs` are the layers whose
    values `forward` returns: by default the detection heads, else the last layer before [cost].
    `names` is a .names file or a list. `precision="int8"` needs `calibration`, a file that
    `calibrate` has made for this cfg and these weights.

    `cfg` may be an official model's name, such as "yolov4-tiny", which brings its weights and
    class names. They are fetched on first use; `nd models` lists the names.
    """
    batch = whole_number("batch", batch, 1)
    target = open_target(device, threads, precision, workspace_mb)
    given = GivenCalibration(precision, calibration, cfg, weights)
    cfg, weights, official_names = zoo.resolve(cfg, weights)
    names = official_names if names is None else names
    graph = read_graph(cfg, _overrides, input_size(size))
    count = len(graph.nodes)
    layers = graph.default_outputs
    if outputs is not None:
        layers = [whole_number("outputs", index, -count, count - 1) % count for index in outputs]
    model = Model(graph, weights, training=False)
    engine = InferenceEngine(model, target, batch, layers, given.ranges_for(model, target))
    return Network(engine, class_names(graph, names))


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

"""Scoring a classifier on labelled pictures: its part of `nd map`."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from numba_darknet.errors import DarknetError
from numba_darknet.evaluation.accuracy import Accuracy, accuracy
from numba_darknet.evaluation.reading import OnPicture, read_all
from numba_darknet.formats.class_data import ClassData, read_class_data
from numba_darknet.formats.class_labels import LabelledPicture
from numba_darknet.formats.files import StrPath
from numba_darknet.formats.json_report import prepare_json, write_json
from numba_darknet.formats.tree import ROOT
from numba_darknet.graph.graph import Graph
from numba_darknet.inference.network import Network, class_scores, load
from numba_darknet.model.classifier import label_count
from numba_darknet.postprocess.top_k import ranking
from numba_darknet.targets.device_flags import InferenceOptions


def evaluate_classifier(
    data: StrPath,
    graph: Graph,
    weights: StrPath,
    json: StrPath | None,
    overwrite: bool,
    computing: InferenceOptions,
    on_picture: OnPicture | None,
) -> Accuracy:
    class_data = read_class_data(Path(data), label_count(graph), graph.path)
    file = class_data.file
    prepare_json(
        json, *file.files, graph.path, weights, computing["calibration"], overwrite=overwrite
    )
    if file.train == file.path:  # a folder of classes, which was given to be scored
        samples = class_data.pictures("train")
    else:
        file.require_valid()
        samples = class_data.pictures("valid")
        with suppress(DarknetError):  # scoring does not need the training pictures
            warn_of_overlap(class_data, class_data.pictures("train"), samples)
    net = load(graph.path, weights, **computing)
    result = score_classifier(net, samples, class_data, on_picture)
    write_json(asdict(result), json)
    return result


def score_classifier(
    net: Network,
    samples: Sequence[LabelledPicture],
    data: ClassData,
    on_picture: OnPicture | None = None,
) -> Accuracy:
    """As in Darknet, only the leaves of a tree compete."""
    channels, tree = net.engine.graph.input.c, net.engine.label_tree
    branches = [] if tree is None else sorted(set(tree.parents) - {ROOT})
    ranks = []
    for index, pixels in read_all([sample.picture for sample in samples], channels, on_picture):
        (scores,) = class_scores(net.engine, [pixels])
        scores[branches] = 0
        ranks.append(int((ranking(scores) == samples[index].class_id).argmax()))
    return accuracy([sample.class_id for sample in samples], ranks, data.names, data.top)


def warn_of_overlap(
    data: ClassData, train: Sequence[LabelledPicture], valid: Sequence[LabelledPicture]
) -> None:
    data.file.warn_of_shared((one.picture for one in train), (one.picture for one in valid))

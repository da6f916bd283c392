"""From a cfg and weights, either of which may be a model's name, to files on disk."""

from collections.abc import Mapping
from pathlib import Path

from numba_darknet.errors import DarknetError, Place
from numba_darknet.formats.backbone import write_backbone
from numba_darknet.formats.files import StrPath, exists, missing_file
from numba_darknet.model import stored_layers
from numba_darknet.zoo import Files, is_file
from numba_darknet.zoo.catalogue import IMAGENET_NAMES, Entry, Published
from numba_darknet.zoo.checking import quiet_graph
from numba_darknet.zoo.classes import coco_names, imagenet_names
from numba_darknet.zoo.fetching import fetch
from numba_darknet.zoo.folder import cut_path, path_of, turn_to_write
from numba_darknet.zoo.lookup import find


def trained(cfg: StrPath, weights: StrPath | None) -> Files:
    weights = _weights_meant(cfg, weights)
    if (entry := find(weights)) is None:
        return paths(cfg, weights)
    if entry.kind == "backbone":
        raise Place(entry.name).error(
            "this is a backbone, which can only start a training.",
            f"Give a whole model, such as {entry.network}.",
        )
    if entry.kind == "detector":
        return paths(cfg, weights)._replace(names=coco_names())
    files = paths(cfg, weights, IMAGENET_NAMES)
    return files._replace(names=imagenet_names(path_of(IMAGENET_NAMES)))


def paths(cfg: StrPath, weights: StrPath | None, *beside_weights: Published) -> Files:
    of_cfg, of_weights = find(cfg), find(weights)
    if of_weights and not of_cfg and not exists(Path(cfg)):
        raise missing_file(Path(cfg), "a .cfg file")  # before a download that could not help
    if of_weights:
        # In one go, so that an error can name all that is missing.
        own_cfg = [of_weights.cfg] if of_cfg == of_weights else []
        fetch(of_weights, [*own_cfg, of_weights.weights, *beside_weights])
        weights = path_of(of_weights.weights)
    if of_cfg:
        fetch(of_cfg, [of_cfg.cfg])
        cfg = path_of(of_cfg.cfg)
    return Files(cfg, weights)


def start(cfg: StrPath, weights: StrPath | None, overrides: Mapping[str, object] | None) -> Files:
    weights = _weights_meant(cfg, weights)
    entry, files = find(weights), paths(cfg, weights)
    if entry is None or entry.kind != "detector":
        return files
    try:
        classes = quiet_graph(Path(files.cfg), overrides).classes
    except DarknetError:
        return files  # the training reports it, with all other faults
    return files if classes == len(coco_names()) else files._replace(weights=_backbone_of(entry))


def _weights_meant(cfg: StrPath, weights: StrPath | None) -> StrPath | None:
    return cfg if weights is None and find(cfg) else weights


def _backbone_of(entry: Entry) -> Path:
    """The layers before the first that the classes shape."""
    path = cut_path(entry)
    if not is_file(path):
        fetch(entry, [entry.cfg])
        graph = quiet_graph(path_of(entry.cfg))
        count = graph.heads[0].index - 1
        with turn_to_write():
            write_backbone(path_of(entry.weights), path, stored_layers(graph), count)
    return path

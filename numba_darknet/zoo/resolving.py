"""From a cfg and weights, either of which may be a model's name, to files on disk."""

from collections.abc import Mapping
from pathlib import Path

from numba_darknet.errors import DarknetError, Place
from numba_darknet.formats.backbone import write_backbone
from numba_darknet.formats.files import StrPath, exists, missing_file, open_input
from numba_darknet.formats.sniff import HEAD_BYTES
from numba_darknet.formats.weights import HEADER_BYTES, header_sizes
from numba_darknet.model.model import stored_layers
from numba_darknet.zoo.catalogue import IMAGENET_NAMES, Entry, Published
from numba_darknet.zoo.checking import quiet_graph, weight_bytes
from numba_darknet.zoo.classes import coco_names, imagenet_names
from numba_darknet.zoo.fetching import provide
from numba_darknet.zoo.folder import cut_path, path_of, turn_to_write
from numba_darknet.zoo.given import Files, is_file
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
    if of_cfg:
        provide(of_cfg, [of_cfg.cfg])
        cfg = path_of(of_cfg.cfg)
    if of_weights:
        provide(of_weights, [of_weights.weights, *beside_weights])
        weights = path_of(of_weights.weights)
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
    provide(entry, [entry.cfg])
    graph, whole, path = quiet_graph(path_of(entry.cfg)), path_of(entry.weights), cut_path(entry)
    count = graph.heads[0].index - 1
    if not is_file(path):
        with turn_to_write():
            write_backbone(whole, path, stored_layers(graph), count)
    elif not _is_cut_from(path, whole, weight_bytes(graph, count)):
        raise Place(path).error(
            f"this is not the backbone of {whole.name}.", "Delete it, and it is cut again."
        )
    return path


def _is_cut_from(backbone: Path, whole: Path, size: int) -> bool:
    what = "a Darknet .weights file"
    with open_input(backbone, what) as (cut, found), open_input(whole, what) as (source, _):
        headers, _ = header_sizes(source.read(HEAD_BYTES), Place(whole))
        source.seek(headers[0])
        cut.seek(HEADER_BYTES)
        blocks = iter(lambda: cut.read(2**20), b"")
        return found == size and all(block == source.read(len(block)) for block in blocks)

"""Whether a file is what its name says. Each check raises DarknetError if not."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

from numba_darknet.errors import Place, without_warnings
from numba_darknet.formats.files import open_input
from numba_darknet.formats.sniff import HEAD_BYTES
from numba_darknet.formats.weights import header_sizes, read_weights
from numba_darknet.graph.graph import Graph
from numba_darknet.model import read_graph, stored_layers
from numba_darknet.zoo.catalogue import Entry, Published
from numba_darknet.zoo.classes import imagenet_names
from numba_darknet.zoo.folder import path_of


def check(entry: Entry, file: Published, path: Path) -> None:
    """`path` holds `file`, one of the model's. Weights without a checksum need the cfg."""
    if file == entry.cfg:
        quiet_graph(path)
    elif file != entry.weights:
        imagenet_names(path)
    elif file.checksum:
        _check_sum(path, file.checksum)
    else:
        _check_fit(path, quiet_graph(path_of(entry.cfg)), entry.layers)


def quiet_graph(cfg: Path, overrides: Mapping[str, object] | None = None) -> Graph:
    with without_warnings():
        return read_graph(cfg, overrides, lenient=True)


def _check_sum(path: Path, checksum: str) -> None:
    algorithm, _, expected = checksum.partition(":")
    digest = hashlib.new(algorithm, usedforsecurity=False)
    with open_input(path, "a Darknet .weights file") as (file, _):
        block = file.read(HEAD_BYTES)
        header_sizes(block, Place(path))  # tells a web page by name
        while block:
            digest.update(block)
            block = file.read(2**20)
    if digest.hexdigest() != expected:
        cause = f"its {algorithm} checksum is {digest.hexdigest()}, not {expected}."
        raise Place(path).error(cause, "Fetch it again.")


def _check_fit(path: Path, graph: Graph, backbone_layers: int | None) -> None:
    """The file's own header tells how long it must be, so older files pass too."""
    layers = stored_layers(graph)
    if backbone_layers is not None:
        layers = [layer for layer in layers if layer.index < backbone_layers]
    read_weights(path, layers, allow_backbone=False)

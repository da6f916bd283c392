"""Whether a file is what its name says."""

import hashlib
from collections.abc import Mapping
from io import BufferedReader
from pathlib import Path
from typing import cast

from numba_darknet.errors import DarknetError, Place, without_warnings
from numba_darknet.formats.files import open_input
from numba_darknet.formats.sniff import HEAD_BYTES
from numba_darknet.formats.weights import HEADER_BYTES, header_sizes
from numba_darknet.graph.graph import Graph
from numba_darknet.model.model import read_graph, stored_layers
from numba_darknet.zoo.catalogue import Entry, Published
from numba_darknet.zoo.classes import imagenet_names


class Unfit(Exception):
    """This is not the published file. The text says why."""


def check(entry: Entry, file: Published, path: Path, first_hash: str | None) -> str | None:
    """Raises Unfit unless `path` holds `file`, which is one of the model's.

    Returns its SHA-256 if that has to be recorded, because no checksum of it is known yet.
    """
    try:
        if file == entry.weights:
            _check_size(path, file.size)
        if file.checksum:
            algorithm, _, expected = file.checksum.partition(":")
            if (found := digest(path, algorithm)) != expected:
                raise Unfit(f"its {algorithm} checksum is {found}, not {expected}.")
            return None
        found = digest(path, "sha256")
        if found == first_hash:
            return None
        if file == entry.cfg:
            _check_network(path, entry)
        elif file != entry.weights:
            imagenet_names(path)
    except DarknetError as error:
        cause = str(error).splitlines()[0].replace(str(path), file.name)
        raise Unfit(cause.removeprefix(f"{file.name}: ")) from None
    if first_hash:
        raise Unfit(
            f"its sha256 checksum is {found}, but the first download's was {first_hash}. "
            f"If it is meant to change, run nd models remove --forget {entry.name}"
        )
    return found


def digest(path: Path, algorithm: str) -> str:
    with open_input(path, "a model's file") as (file, _):
        new = hashlib.new(algorithm, usedforsecurity=False)
        return hashlib.file_digest(cast(BufferedReader, file), lambda: new).hexdigest()


def quiet_graph(cfg: Path, overrides: Mapping[str, object] | None = None) -> Graph:
    with without_warnings():
        return read_graph(cfg, overrides, lenient=True)


def weight_bytes(graph: Graph, layers: int | None) -> int:
    """The size of a .weights file for the whole network, or for its first `layers`."""
    kept = (one for one in stored_layers(graph) if layers is None or one.index < layers)
    return HEADER_BYTES + sum(layer.nbytes for layer in kept)


def _check_size(path: Path, published: int) -> None:
    """Older files have a shorter header, which the header itself tells."""
    with open_input(path, "a Darknet .weights file") as (file, size):
        headers, _ = header_sizes(file.read(HEAD_BYTES), Place(path))
    allowed = [published - HEADER_BYTES + header for header in headers]
    if size not in allowed:
        fault = "too short" if size < allowed[0] else "too long"
        raise Unfit(f"{fault}: it has {size:,} bytes, and the official file has {allowed[0]:,}.")


def _check_network(cfg: Path, entry: Entry) -> None:
    needed = weight_bytes(quiet_graph(cfg), entry.layers)
    if needed != entry.weights.size:
        raise Unfit(
            f"this is another network: it needs {needed:,} bytes of weights, "
            f"and {entry.weights.name} has {entry.weights.size:,}."
        )

"""Reading and checking all that a run trains and validates on, before its first iteration."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from numba_darknet.background import work_ahead
from numba_darknet.data.pictures import PictureCache
from numba_darknet.errors import DarknetError, raise_all, warn
from numba_darknet.formats.datafile import DataFile
from numba_darknet.formats.dataset import Sample, read_dataset
from numba_darknet.formats.lists import scan_list
from numba_darknet.graph.graph import Graph
from numba_darknet.targets.cpu.machine import free_memory
from numba_darknet.training.observer import Observer
from numba_darknet.training.settings import cfg_faults, warn_of_doubtful_keys
from numba_darknet.validation import read_difficult, warn_of_shared_pictures

_CACHE_SHARE = 0.25  # of the free memory
_MOST_CACHE_BYTES = 8 * 2**30


@dataclass(frozen=True)
class Inputs:
    names: list[str]
    train: list[Sample]
    valid: list[Sample]  # empty unless the run validates
    difficult: list[NDArray[np.float32]] | None
    pictures: PictureCache


def read_inputs(
    data: DataFile,
    graph: Graph,
    *,
    validate: bool,
    skip_unreadable: bool,
    threads: int,
    observer: Observer,
) -> Inputs:
    """Raises one error with every fault that it can find."""
    warn_of_doubtful_keys(graph)
    faults = [*cfg_faults(graph), *_memory_faults(graph)]
    names: list[str] = []
    train: list[Sample] = []
    valid: list[Sample] = []
    difficult = None
    with _collecting(faults):
        names = data.class_names(graph.classes, graph.path)
    with _collecting(faults):
        train = read_dataset(data.require("train"), graph.classes, data.path.parent)
    _warn_of_validation_list(data)
    if validate:
        with _collecting(faults):
            valid = train
            if data.valid is not None:
                valid = read_dataset(data.require("valid"), graph.classes, data.path.parent)
            difficult = read_difficult(data, graph.classes, len(valid))

    pictures = PictureCache(
        graph.input.c, int(min(free_memory() * _CACHE_SHARE, _MOST_CACHE_BYTES))
    )
    paths = list(dict.fromkeys(sample.picture for sample in [*train, *valid]))
    unreadable = _decode_all(paths, pictures, threads, observer)
    raise_all(faults if skip_unreadable else [*faults, *_with_way_round(unreadable)])
    if unreadable:
        if difficult:
            pairs = zip(valid, difficult, strict=True)
            difficult = [boxes for sample, boxes in pairs if sample.picture not in unreadable]
        train = _without(train, unreadable)
        valid = _without(valid, unreadable)
        first = str(next(iter(unreadable.values()))).splitlines()[0]
        warn(f"{len(unreadable)} of {len(paths)} pictures are skipped. The first is {first}")
    return Inputs(names, train, valid, difficult, pictures)


@contextmanager
def _collecting(faults: list[DarknetError]) -> Iterator[None]:
    try:
        yield
    except DarknetError as error:
        faults.append(error)


def _memory_faults(graph: Graph) -> list[DarknetError]:
    """The loader holds two whole batches, however they are subdivided."""
    needed, free = 2 * 4 * graph.net.rows_per_update * math.prod(graph.input), free_memory()
    if needed <= free:
        return []
    cause = f"batch={graph.net.batch} needs {needed / 1e6:,.0f} MB for its pictures alone"
    fix = "Lower batch, width or height; more subdivisions shrink only the network's own memory."
    return [graph.net.error("batch", f"{cause}, but {free / 1e6:,.0f} MB are free.", fix)]


def _warn_of_validation_list(data: DataFile) -> None:
    if data.valid is None:
        data.place("valid").warn("valid is not set, so only the training pictures can be scored.")
    elif data.train is not None:
        with suppress(DarknetError):  # a fault only if the run validates, and then reported
            warn_of_shared_pictures(data, scan_list(data.require("valid"), data.path.parent)[0])


def _decode_all(
    paths: list[Path], pictures: PictureCache, threads: int, observer: Observer
) -> dict[Path, DarknetError]:
    """Only decoding shows that a picture is whole. It fills the cache on the way."""
    unreadable = {}
    for index, decoded in enumerate(work_ahead(pictures.framed, paths, threads)):
        try:
            decoded.result()
        except DarknetError as error:
            unreadable[paths[index]] = error
        observer.reading(index + 1, len(paths))
    return unreadable


def _with_way_round(unreadable: dict[Path, DarknetError]) -> list[DarknetError]:
    errors = list(unreadable.values())
    if errors:
        errors[0] = DarknetError(f"{errors[0]} --skip-unreadable trains without such pictures.")
    return errors


def _without(samples: list[Sample], unreadable: dict[Path, DarknetError]) -> list[Sample]:
    readable = [sample for sample in samples if sample.picture not in unreadable]
    if samples and not any(len(sample.boxes) for sample in readable):
        raise_all([DarknetError("No picture with a box can be read."), *unreadable.values()])
    return readable

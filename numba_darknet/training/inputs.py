"""Reading and checking all that a run trains and validates on, before its first iteration."""

import math
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from numba_darknet.data.pictures import PictureCache
from numba_darknet.errors import DarknetError, collecting, raise_all, warn
from numba_darknet.evaluation.validation import warn_of_shared_pictures
from numba_darknet.formats.datafile import DataFile
from numba_darknet.formats.dataset import Sample, collect_dataset
from numba_darknet.formats.ignored import read_ignored
from numba_darknet.formats.lists import scan_list
from numba_darknet.graph.graph import Graph
from numba_darknet.system.background import work_ahead
from numba_darknet.targets.cpu.machine import free_memory
from numba_darknet.training.distributed.ranks import ALONE, Ranks
from numba_darknet.training.observer import Observer
from numba_darknet.training.settings import cfg_faults, warn_of_doubtful_keys
from numba_darknet.training.tasks.task import Request

_CACHE_SHARE = 0.25  # of the free memory
_MOST_CACHE_BYTES = 8 * 2**30


@dataclass(frozen=True)
class Inputs:
    names: list[str]
    train: list[Sample]
    valid: list[Sample]  # empty unless the run validates
    difficult: list[NDArray[np.float32]] | None
    pictures: PictureCache


@dataclass(frozen=True)
class Needs:
    """What the data must fit. It can be known even of a cfg that has faults."""

    origin: Path  # the file that gives the number of classes
    classes: int
    channels: int


def read_inputs(data: DataFile, graph: Graph, request: Request) -> Inputs:
    """Raises one error with every fault that it can find."""
    faults = training_faults(graph, request.ranks)
    inputs = collect_inputs(data, Needs(graph.path, graph.classes, graph.input.c), request, faults)
    raise_all(faults)
    return inputs


def training_faults(graph: Graph, ranks: Ranks = ALONE) -> list[DarknetError]:
    """What keeps a detector's cfg from being trained."""
    warn_of_doubtful_keys(graph)
    return [*cfg_faults(graph), *memory_faults(graph, ranks)]


def collect_inputs(
    data: DataFile,
    needs: Needs,
    request: Request,
    faults: list[DarknetError],
    *,
    keep_pictures: bool = True,
) -> Inputs:
    """As much as can be read; what is wrong is added to `faults`."""

    def samples(key: str) -> list[Sample]:
        with collecting(faults):
            return collect_dataset(data.require(key), needs.classes, faults, data.path.parent)
        return []

    names: list[str] = []
    with collecting(faults):
        names = data.class_names(needs.classes, needs.origin)
    train = samples("train")
    _warn_of_validation_list(data)
    valid: list[Sample] = []
    difficult = None
    if request.validate and data.valid is not None:
        before = len(faults)
        valid = samples("valid")
        if len(faults) == before:  # else the list's length is not known
            with collecting(faults):
                difficult = read_ignored(data, needs.classes, [one.picture for one in valid])

    pictures = PictureCache(needs.channels, cache_budget(request.ranks) if keep_pictures else 0)
    paths = list(dict.fromkeys(sample.picture for sample in [*train, *valid]))
    unreadable = decode_all(paths, pictures, request.threads, request.observer)
    if not request.skip_unreadable:
        faults += with_way_round(unreadable)
    elif unreadable and not faults:
        if difficult:
            pairs = zip(valid, difficult, strict=True)
            difficult = [boxes for sample, boxes in pairs if sample.picture not in unreadable]
        with collecting(faults):
            train = _without(train, unreadable)
            valid = _without(valid, unreadable)
        warn_of_skipped(unreadable, len(paths))
    return Inputs(names, train, valid, difficult, pictures)


def cache_budget(ranks: Ranks) -> int:
    return int(min(free_memory() * _CACHE_SHARE, _MOST_CACHE_BYTES)) // ranks.local_size


def warn_of_skipped(unreadable: dict[Path, DarknetError], total: int) -> None:
    first = str(next(iter(unreadable.values()))).splitlines()[0]
    warn(f"{len(unreadable)} of {total} pictures are skipped. The first is {first}")


def memory_faults(graph: Graph, ranks: Ranks) -> list[DarknetError]:
    """The loader holds two whole batches, however they are subdivided."""
    rows = graph.net.rows_per_update * ranks.local_size // ranks.size
    needed, free = 2 * 4 * rows * math.prod(graph.input), free_memory()
    if needed <= free:
        return []
    cause = f"batch={graph.net.batch} needs {needed / 1e6:,.0f} MB for its pictures alone"
    fix = "Lower batch, width or height; more subdivisions shrink only the network's own memory."
    return [graph.net.error("batch", f"{cause}, but {free / 1e6:,.0f} MB are free.", fix)]


def warn_of_no_validation_list(data: DataFile) -> None:
    data.place("valid").warn(
        "valid is not set, so nothing can be scored: --map and --patience have no effect, and "
        "there are no _best weights. Hold out some pictures as valid."
    )


def _warn_of_validation_list(data: DataFile) -> None:
    if data.valid is None:
        warn_of_no_validation_list(data)
    elif data.train is not None:
        with suppress(DarknetError):  # a fault only if the run validates, and then reported
            warn_of_shared_pictures(data, scan_list(data.require("valid"), data.path.parent)[0])


def decode_all(
    paths: list[Path], pictures: PictureCache, threads: int, observer: Observer
) -> dict[Path, DarknetError]:
    """Only decoding shows that a picture is whole."""
    unreadable = {}
    for index, decoded in enumerate(work_ahead(pictures.check, paths, threads)):
        try:
            decoded.result()
        except DarknetError as error:
            unreadable[paths[index]] = error
        observer.reading(index + 1, len(paths))
    return unreadable


def with_way_round(unreadable: dict[Path, DarknetError]) -> list[DarknetError]:
    errors = list(unreadable.values())
    if errors:
        errors[0] = DarknetError(f"{errors[0]} --skip-unreadable trains without such pictures.")
    return errors


def _without(samples: list[Sample], unreadable: dict[Path, DarknetError]) -> list[Sample]:
    readable = [sample for sample in samples if sample.picture not in unreadable]
    if samples and not any(len(sample.boxes) for sample in readable):
        raise_all([DarknetError("No picture with a box can be read."), *unreadable.values()])
    return readable

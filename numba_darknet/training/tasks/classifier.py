"""A classifier's run: augmented pictures with one class each, scored by top-1 accuracy."""

import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from numba_darknet.data.class_augment import ClassAugmenter
from numba_darknet.data.loader import Loader
from numba_darknet.data.pictures import PictureCache
from numba_darknet.errors import DarknetError, collecting, raise_all
from numba_darknet.evaluation.class_validation import score_classifier, warn_of_overlap
from numba_darknet.formats.class_data import read_class_data
from numba_darknet.formats.class_labels import LabelledPicture
from numba_darknet.graph.graph import Graph
from numba_darknet.inference.network import Network
from numba_darknet.model.classifier import label_count
from numba_darknet.training.engine import Engine
from numba_darknet.training.history import TOP1
from numba_darknet.training.inputs import (
    cache_budget,
    decode_all,
    memory_faults,
    warn_of_no_validation_list,
    warn_of_skipped,
    with_way_round,
)
from numba_darknet.training.intervals import Calendar
from numba_darknet.training.settings import run_faults, warn_of_doubtful_schedule
from numba_darknet.training.tasks.class_settings import (
    class_augmentation_of,
    classifier_faults,
    truth_maker,
)
from numba_darknet.training.tasks.task import Batches, Request, Task


class ClassifierTask(Task):
    metric = TOP1

    def __init__(self, data: Path, graph: Graph, request: Request) -> None:
        self.graph, self._request, net = graph, request, graph.net
        warn_of_doubtful_schedule(graph)
        faults = [
            *run_faults(graph),
            *classifier_faults(graph),
            *memory_faults(graph, request.ranks),
        ]
        train: list[LabelledPicture] = []
        valid: list[LabelledPicture] = []
        with collecting(faults):
            self._data = read_class_data(data, label_count(graph), graph.path)
            with collecting(faults):
                train = self._data.pictures("train")
            with collecting(faults if request.validate else []):
                valid = self._validation_pictures(train)
        if not request.validate:
            valid = []
        paths = list(dict.fromkeys(sample.picture for sample in [*train, *valid]))
        self._pictures = PictureCache(graph.input.c, cache_budget(request.ranks))
        unreadable = decode_all(paths, self._pictures, request.threads, request.observer)
        raise_all(faults if request.skip_unreadable else [*faults, *with_way_round(unreadable)])
        if unreadable:
            warn_of_skipped(unreadable, len(paths))
        self._train, self._valid = _without(train, unreadable), _without(valid, unreadable)

        file, self.can_score = self._data.file, bool(self._valid)
        facts = (f"{sample.picture.name} {sample.class_id}" for sample in self._train)
        self.checksum = zlib.crc32(os.fsencode("\n".join(facts)))
        self.calendar = replace(
            Calendar.as_in_darknet(net, file, len(train)),
            numbered_every=file.saveweights or 1000,
            validate_every=max(100, 2 * len(train) // net.rows_per_update),
        )

    def beside_weights(self) -> dict[str, bytes]:
        if not self._data.named_by_folders:
            return {}
        text = "".join(f"{name}\n" for name in self._data.names)
        return {f"{self.graph.path.stem}.names": text.encode(errors="backslashreplace")}

    @contextmanager
    def batches(self, engine: Engine) -> Iterator[Batches]:
        graph, request = self.graph, self._request
        options, truth_of = class_augmentation_of(graph.net), truth_maker(graph)
        rows = ClassAugmenter(
            self._train, self._pictures, options, graph.input, truth_of, request.seed
        )
        with Loader(
            lambda _: rows, request.own_rows(graph), graph.input, request.threads
        ) as loader:
            yield loader.batch

    def score(self, net: Network) -> float:
        ranks = self._request.ranks
        own = [self._valid[index] for index in ranks.share(len(self._valid))]
        with ranks.together():
            hits = round(score_classifier(net, own, self._data).top1 * len(own)) if own else 0
        return sum(ranks.gather(hits)) / len(self._valid)

    def _validation_pictures(self, train: list[LabelledPicture]) -> list[LabelledPicture]:
        if self._data.file.valid is None:
            warn_of_no_validation_list(self._data.file)
            return []
        valid = self._data.pictures("valid")
        warn_of_overlap(self._data, train, valid)
        return valid


def _without(
    samples: list[LabelledPicture], unreadable: dict[Path, DarknetError]
) -> list[LabelledPicture]:
    readable = [sample for sample in samples if sample.picture not in unreadable]
    if samples and not readable:
        raise_all([DarknetError("No picture can be read."), *unreadable.values()])
    return readable

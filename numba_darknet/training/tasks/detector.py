"""A detector's run: augmented pictures with boxes, scored by mAP."""

import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from numba_darknet.data.augment import Augmenter
from numba_darknet.data.loader import Batch, Loader
from numba_darknet.errors import Place
from numba_darknet.evaluation.validation import report_on, tally_of
from numba_darknet.formats.datafile import read_data
from numba_darknet.formats.dataset import Sample
from numba_darknet.graph.graph import Graph
from numba_darknet.inference.network import Network
from numba_darknet.model.model import Model
from numba_darknet.targets.base import Target
from numba_darknet.training.engine import Engine
from numba_darknet.training.folder import RunFolder
from numba_darknet.training.history import MAP
from numba_darknet.training.inputs import read_inputs
from numba_darknet.training.intervals import Calendar
from numba_darknet.training.observer import Outcome
from numba_darknet.training.scales import Scales
from numba_darknet.training.settings import BoxLimit, augmentation_of
from numba_darknet.training.tasks.task import Batches, Request, Task
from numba_darknet.training.truth import label_count


class DetectorTask(Task):
    metric = MAP

    def __init__(self, data: Path, graph: Graph, request: Request) -> None:
        data_file = read_data(data)
        self.graph, self._request = graph, request
        self._inputs = inputs = read_inputs(data_file, graph, request)
        self._names_file, self.can_score = data_file.names, data_file.valid is not None
        _refuse_unmapped_classes(graph, inputs.train)
        fullest = max(inputs.train, key=lambda sample: len(sample.boxes))
        self._box_limit = BoxLimit(graph, len(fullest.boxes), str(fullest.picture))
        self.calendar = Calendar.as_in_darknet(graph.net, data_file, len(inputs.train))
        self.checksum = 0
        for sample in inputs.train:
            facts = os.fsencode(sample.picture.name) + sample.boxes.tobytes()
            self.checksum = zlib.crc32(facts, self.checksum)

    @contextmanager
    def batches(self, engine: Engine) -> Iterator[Batches]:
        graph, inputs, request = self.graph, self._inputs, self._request
        options, scales, seed = augmentation_of(graph), Scales(graph), request.seed

        def augmenter(iteration: int) -> Augmenter:
            shape, rows = scales.at(iteration, seed), graph.net.rows_per_update
            return Augmenter(inputs.train, inputs.pictures, options, shape, seed, rows)

        def checked_batch(iteration: int) -> Batch:
            batch = loader.batch(iteration)
            self._box_limit.check(max(map(len, batch.truth)))
            return batch

        with Loader(augmenter, request.own_rows(graph), scales.largest, request.threads) as loader:
            yield checked_batch

    def score(self, net: Network) -> float:
        inputs, ranks = self._inputs, self._request.ranks
        share = ranks.share(len(inputs.valid))
        own = slice(share.start, share.stop)
        difficult = inputs.difficult and inputs.difficult[own]
        with ranks.together():
            tally = tally_of(net, inputs.valid[own], inputs.names, difficult)
        first, *others = ranks.gather(tally)
        for other in others:
            first.extend(other)
        return first.result().map

    def report(self, target: Target, folder: RunFolder) -> Outcome:
        graph, inputs, best = self.graph, self._inputs, folder.checkpoint("best")
        weights = best if best.is_file() else folder.checkpoint("final")
        net = self.network(target, Model(graph, weights, training=False))
        folder.make_room_for_report()
        scores = report_on(
            net, weights, inputs.valid, inputs.names, inputs.difficult, folder.report
        )
        return Outcome(
            page=folder.report.page,
            cfg=graph.path,
            weights=weights,
            picture=inputs.valid[0].picture,
            names=self._names_file,
            thresh=scores.best_thresh,
            size=(graph.input.w, graph.input.h),
            letterbox=graph.net.letter_box,
        )


def _refuse_unmapped_classes(graph: Graph, samples: list[Sample]) -> None:
    labels = label_count(graph)
    for sample in samples if labels < graph.classes else ():
        if (highest := sample.boxes[:, 0].max(initial=0)) >= labels:
            raise Place(sample.picture).error(
                f"it has class {highest:g}, but the cfg's map ends with class {labels - 1}.",
                "Correct the label, or give the map a line for each class.",
            )

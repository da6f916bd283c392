"""A char-RNN's run: streams of a text's bytes, scored by the loss on another text."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from numba_darknet.data.loader import Batch
from numba_darknet.data.streams import Streams
from numba_darknet.errors import Place, raise_all
from numba_darknet.formats.corpus import read_corpus
from numba_darknet.graph.graph import Graph
from numba_darknet.inference.char_rnn import symbol_count, text_loss
from numba_darknet.inference.engine import InferenceEngine
from numba_darknet.inference.network import Network
from numba_darknet.model.model import Model
from numba_darknet.targets.base import Target
from numba_darknet.training.engine import Engine
from numba_darknet.training.history import VALID_LOSS
from numba_darknet.training.intervals import Calendar
from numba_darknet.training.settings import run_faults, warn_of_doubtful_schedule
from numba_darknet.training.tasks.task import Batches, Request, Task

_LEAST_SCORED_IN_A_ROW = 2000  # bytes, so that starting without a past hardly shows in the score


class CharTask(Task):
    metric = VALID_LOSS

    def __init__(self, text: Path, graph: Graph, request: Request, valid: Path | None) -> None:
        self.graph, net, symbols = graph, graph.net, symbol_count(graph)
        faults = run_faults(graph)
        if graph.recurrent and net.time_steps == 1:
            net.place("time_steps").warn(
                "with time_steps=1 no gradient goes back in time, which trains badly. "
                "Try --batch 32 --set time_steps=32."
            )
        if request.validate and valid is None:
            cause = "the run validates, but has no text to score."
            faults.append(Place("--valid").error(cause, "Give one, also with --resume."))
        warn_of_doubtful_schedule(graph)
        raise_all(faults)
        corpus = read_corpus(text, symbols)
        self._request, self.checksum = request, zlib.crc32(corpus.data)
        self._valid = corpus if valid is None else read_corpus(valid, symbols)
        if valid is not None and valid.samefile(text):
            Place(valid).warn("this is also the training text, which flatters the score.")
        # Subdivisions follow each other in time, since the state carries over between them.
        steps = net.time_steps * net.subdivisions
        self._streams = Streams(corpus, symbols, net.batch // net.subdivisions, steps, request.seed)
        epoch = len(corpus) // max(net.rows_per_update, 1)
        self.calendar = Calendar(
            end=net.max_batches,
            numbered_every=1000,
            last_every=10,
            validate_every=min(max(100, epoch), 1000),
            validate_from=net.burn_in,
            epoch_rows=len(corpus),
        )

    @contextmanager
    def batches(self, engine: Engine) -> Iterator[Batches]:
        rows = self._request.own_rows(self.graph)
        own = slice(rows.start, rows.stop)

        def batch(iteration: int) -> Batch:
            for stream in self._streams.jumped(iteration):
                engine.reset_state(stream)
            whole = self._streams.batch(iteration)
            return Batch(whole.x[own], whole.truth[own])

        yield batch

    def network(self, target: Target, model: Model) -> Network:
        streams = max(1, min(self._streams.count, len(self._valid) // _LEAST_SCORED_IN_A_ROW))
        return Network(InferenceEngine(model, target, streams, self.graph.default_outputs), [])

    def score(self, net: Network) -> float:
        return self._request.ranks.by_leader(lambda: text_loss(net, self._valid))

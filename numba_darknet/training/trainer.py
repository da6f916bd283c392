"""One training iteration at a time, on batches that the caller supplies."""

import threading
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from numba_darknet import zoo
from numba_darknet.arguments import input_rows, real_array, whole_number
from numba_darknet.errors import Place
from numba_darknet.formats.files import StrPath
from numba_darknet.graph.emitter import BOX_FLOATS, COUNTER_WORDS, ITERATION, SEED, SEEN
from numba_darknet.graph.graph import Graph
from numba_darknet.graph.layer import Shape
from numba_darknet.model import Model, read_graph
from numba_darknet.plan.fitting import fitted
from numba_darknet.plan.memory import Exchange
from numba_darknet.plan.optimiser import pace_of
from numba_darknet.plan.resizing import Resizable
from numba_darknet.plan.states import clear_states
from numba_darknet.plan.training import plan_training
from numba_darknet.targets.base import Program
from numba_darknet.targets.choice import open_target
from numba_darknet.targets.forking import no_fork
from numba_darknet.training.schedule import learning_rate
from numba_darknet.training.subdivisions import advise_subdivisions

Truths = ArrayLike | Sequence[ArrayLike]


class Trainer:
    """Trains a network as Darknet does. `weights` may be a backbone, or None for a fresh start.

    `overrides` sets cfg keys: `{"momentum": 0.95, "yolo.jitter": 0.1, "12.stopbackward": 1}`.
    """

    @no_fork
    def __init__(
        self,
        cfg: StrPath,
        weights: StrPath | None = None,
        *,
        device: str = "auto",
        threads: int | None = None,
        seed: int = 0,
        precision: str = "fp32",
        workspace_mb: float | None = None,
        overrides: Mapping[str, object] | None = None,
        _sizes: Sequence[Graph] = (),  # the cfg at each size of `random`, the largest first
    ) -> None:
        self._seed = whole_number("seed", seed, 0, 2**64 - 1)
        self._target = target = open_target(device, threads, precision, workspace_mb, training=True)
        cfg, weights, _ = zoo.resolve_start(cfg, weights, overrides)
        graph = read_graph(cfg, overrides)
        self._net = graph.net
        for section in graph.net, *(node.layer for node in graph.nodes):
            section.check_trainable()
        self._model = model = Model(graph, weights, training=True, seed=self._seed)
        self._shape, self._resizable = graph.input, None
        largest = _sizes[0] if _sizes else graph
        blame = graph.net.place("subdivisions"), lambda: advise_subdivisions(largest, model, target)
        if _sizes:
            self._resizable, self._memory = fitted(
                target, lambda: Resizable(_sizes, model.values, model.offsets, target), *blame
            )
            self._resizable.settle(self._memory, target)
            self._shape = largest.input
            self._plan = self._resizable.turn_to(self._shape, self._memory)
        else:
            self._plan, self._memory = fitted(
                target, lambda: plan_training(graph, model.values, model.offsets, target), *blame
            )
        self._updates: dict[Shape, Program] = {self._shape: self._memory.program(self._plan.update)}
        self._mini_batches: dict[tuple[Shape, int], Program] = {}
        self._sent_ahead: NDArray[np.float32] | None = None
        self._turn = threading.Lock()

    def __repr__(self) -> str:
        cfg = str(self._model.graph.path)
        return f"<Trainer {cfg!r}: iteration {self.iteration}, on {self._target.name}>"

    @property
    def iteration(self) -> int:
        """The updates done so far, as the weights' count of rows seen tells."""
        return self._model.seen // self._net.rows_per_update

    def learning_rate(self, iteration: int) -> float:
        """The rate of that update. The first update is iteration 1."""
        return learning_rate(self._net, iteration, self._seed)

    def step(self, x: ArrayLike, truth: ArrayLike | Sequence[ArrayLike]) -> float:
        """Every subdivision of one batch, then one update. Returns the loss that Darknet reports.

        A detector's `truth` has a (k, 5) array for each picture, of rows class, x, y, w, h; each
        head learns from the first `max` of them. Otherwise it has a row for each row of `x`.
        """
        with no_fork, self._turn:
            self._learn_from(x, truth, range(self._net.subdivisions))
            self._make_update()
            return self._cost() / self._net.rows_per_update

    def save(self, path: StrPath) -> None:
        """Writes a Darknet .weights file."""
        with no_fork, self._turn:
            self._current_model().save(path)

    def _current_model(self) -> Model:
        self._memory.read(self._plan.values, self._model.values)
        return self._model

    def _fit_input(self, x: NDArray[np.float32]) -> None:
        """With `_sizes`, turns to the plan for the size of `x`."""
        if self._resizable and (shape := Shape(*x.shape[1:])) != self._shape:
            self._shape, self._plan = shape, self._resizable.turn_to(shape, self._memory)

    def _learn_from(self, x: ArrayLike, truth: Truths, subdivisions: range) -> None:
        """Sums the gradients and the cost of those subdivisions, whose rows `x` has."""
        mini_batch = self._mini_batch()
        self._memory.write(self._plan.cost, np.zeros(1, np.float32))
        for inputs in self._feed(x, truth, subdivisions):
            self._memory.run(mini_batch, inputs, [])

    def _send_ahead(self, x: NDArray[np.float32]) -> None:
        """Uploads the first mini-batch of the next step's `x` while a GPU is busy with this one."""
        if x.shape[1:] == self._shape:
            self._memory.write(self._plan.input, x[: self._net.rows])
            self._sent_ahead = x

    def _feed(self, x: ArrayLike, truth: Truths, subdivisions: range) -> Iterator[Exchange]:
        """Puts each in place in turn, but for the input, which is yielded unless it is there.

        A subdivision's counters and seed go by its index in the whole batch.
        """
        net, plan, memory = self._net, self._plan, self._memory
        rows, count = input_rows(x, self._shape), len(subdivisions) * net.rows
        if len(rows) != count:
            cause = f"it has {len(rows)} rows, but the cfg's batch is {count}."
            raise Place("x").error(cause, "Give one whole batch, or override batch.")
        truths = (self._boxes if self._model.graph.heads else self._values)(truth, count)
        first_is_there, self._sent_ahead = x is self._sent_ahead, None
        for start, index in zip(range(0, count, net.rows), subdivisions, strict=True):
            inputs = [(plan.input, rows[start : start + net.rows])]
            if first_is_there and not start:
                inputs = []
            elif self._shape.h * self._shape.w == 1:  # gradients read flat rows by whole vectors
                memory.write(*inputs.pop())
            memory.write(plan.truth.data, truths[start : start + net.rows])
            memory.write(plan.counters, self._counters(self._model.seen + (index + 1) * net.rows))
            yield inputs

    def _cost(self) -> float:
        self._memory.read(self._plan.cost, cost := np.zeros(1, np.float32))
        return float(cost[0])

    def _make_update(self) -> None:
        self._model.seen += self._net.rows_per_update
        pace = pace_of(self._net, self.iteration, self.learning_rate(self.iteration))
        self._memory.write(self._plan.pace, pace)
        self._update.run()

    @property
    def _update(self) -> Program:
        if self._shape not in self._updates:
            self._updates[self._shape] = self._memory.program(self._plan.update)
        return self._updates[self._shape]

    def _reset_state(self, stream: int | None = None) -> None:
        """Clears what recurrent layers carry into the next mini-batch, for one stream or all."""
        with no_fork, self._turn:
            clear_states(self._memory, self._plan.states.values(), stream)

    def _mini_batch(self) -> Program:
        length = self._plan.mini_batch_length(self.iteration)
        if (key := (self._shape, length)) not in self._mini_batches:
            self._mini_batches[key] = self._memory.program(self._plan.mini_batch[:length])
        return self._mini_batches[key]

    def _counters(self, seen: int) -> NDArray[np.int64]:
        counters = np.zeros(COUNTER_WORDS, np.int64)
        counters[SEEN] = min(seen, 2**63 - 1)
        counters[ITERATION] = min((seen - 1) // self._net.rows_per_update, 2**31 - 1)
        counters[SEED] = np.random.SeedSequence([self._seed, seen]).generate_state(1)[0]
        return counters

    def _values(self, truth: Truths, rows: int) -> NDArray[np.float32]:
        size = self._plan.truth.step
        values = real_array("truth", truth)  # type: ignore[arg-type]
        if len(values) != rows or values.size != rows * size:
            cause = f"its shape is {values.shape}, but the network gives {rows} rows of {size}."
            raise Place("truth").error(cause, "Give one value for each output.")
        return values

    def _boxes(self, truth: Truths, rows: int) -> NDArray[np.float32]:
        step = self._plan.truth.step
        fix = f"Give {rows} arrays of shape (k, 5), with rows of class, x, y, w, h."
        if not isinstance(truth, Sequence | np.ndarray) or len(truth) != rows:
            raise Place("truth").error("it does not have one entry for each picture.", fix)
        packed = np.zeros((rows, step), np.float32)
        for index, entry in enumerate(truth):
            boxes = real_array(f"truth[{index}]", entry)
            if boxes.size and boxes.shape[1:] != (BOX_FLOATS,):
                raise Place(f"truth[{index}]").error(f"its shape is {boxes.shape}.", fix)
            if not np.isfinite(boxes).all():
                raise Place(f"truth[{index}]").error("it holds NaN or infinity.", fix)
            kept = boxes.reshape(-1)[: step - 1]
            packed[index, 0], packed[index, 1 : 1 + kept.size] = kept.size // BOX_FLOATS, kept
        return packed

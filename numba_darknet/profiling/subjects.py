"""The two things that can be timed: a forward pass, and a training step, on made-up input."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from numba_darknet.errors import Place
from numba_darknet.graph.graph import Graph
from numba_darknet.inference.network import load
from numba_darknet.targets.base import Launch, Program, Target
from numba_darknet.training.engine import Engine

BOXES_PER_PICTURE = 8


class Stage(NamedTuple):
    """A program that one call replays `repeats` times."""

    program: Program
    launches: Sequence[Launch]
    repeats: int = 1


@dataclass(frozen=True)
class Subject:
    """`call` is the whole of what a user calls, for `rows` rows."""

    graph: Graph
    target: Target
    rows: int
    call: Callable[[], object]
    stages: list[Stage]
    engine: Engine | None = None

    @property
    def launches(self) -> list[Launch]:
        return [launch for stage in self.stages for launch in stage.launches]


def inference(
    cfg: Path,
    weights: Path | None,
    batch: int | None,
    overrides: Mapping[str, object],
    **device: Any,
) -> Subject:
    net = load(cfg, weights, batch=batch or 1, _overrides=overrides, **device)
    x = np.random.default_rng(0).random((net.engine.rows, *net.engine.graph.input), np.float32)
    stage = Stage(net.engine.program, net.engine.plan.forward)
    return Subject(net.engine.graph, net.engine.target, len(x), lambda: net.forward(x), [stage])


def training(
    cfg: Path,
    weights: Path | None,
    batch: int | None,
    overrides: Mapping[str, object],
    calibration: Path | None = None,
    **device: Any,
) -> Subject:
    """With `batch`, a step is one mini-batch of that size. Its rate is 0, so nothing diverges."""
    if calibration is not None:
        raise Place("--calibration").error("it is for inference only.", "Leave it or --train out.")
    changes = {"learning_rate": 0, "learning_rate_min": 0}
    changes |= {"batch": batch, "subdivisions": 1} if batch else {}
    engine = Engine(cfg, weights, overrides={**changes, **overrides}, **device)
    graph, plan, random = engine.graph, engine.plan, np.random.default_rng(0)
    rows = graph.net.rows_per_update
    x = random.random((rows, *graph.input), np.float32)
    if graph.heads:
        truth = random.uniform(0.1, 0.5, (rows, BOXES_PER_PICTURE, 5))
        truth[..., 0] = random.integers(graph.classes, size=truth.shape[:2])
    else:
        truth = np.zeros((rows, plan.truth.step))
        truth[:, 0] = 1
    mini_batch = plan.mini_batch[: plan.mini_batch_length(engine.iteration)]
    stages = [
        Stage(engine.mini_batch_program(), mini_batch, graph.net.subdivisions),
        Stage(engine.inspect_program(), plan.inspect),
        Stage(engine.update_program(), plan.update),
    ]
    target = engine.target
    return Subject(graph, target, rows, lambda: engine.step(x, truth), stages, engine)

"""The training race: our step with YOLO's loss against PyTorch's with a square loss."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import numba_darknet as nd
from numba_darknet.model.model import Model, read_graph
from numba_darknet.profiling.race.checking import (
    allowance,
    finish_line,
    judge,
    mirror_change,
    relative_error,
    write_in_bf16,
)
from numba_darknet.profiling.race.contest import (
    OURS,
    OURS_IN_FP32,
    Array,
    CannotRun,
    Contest,
    Entry,
    Result,
)
from numba_darknet.profiling.race.inputs import boxes, pictures, write_random_weights
from numba_darknet.profiling.race.peers import require
from numba_darknet.profiling.race.timing import Schedule, take_turns
from numba_darknet.targets.cpu.machine import this_machine

PYTORCH = "pytorch"
# The rate does not change the work. One this small keeps the weights where they were checked.
GENTLE = {"learning_rate": 1e-7}
# With these, an update is the gradient times a rate at which it shows in float32 weights.
PLAIN = {"learning_rate": 1e-3, "policy": "constant", "burn_in": 0, "decay": 0, "adam": 0}


def race_training(contest: Contest, threads: int, schedule: Schedule, folder: Path) -> Result:
    graph = read_graph(contest.cfg, contest.overrides)
    graph.require_detector("The training race takes no classifier.")
    x = pictures(graph, graph.net.rows)
    result = Result.of("train", contest, x.shape)
    weights = contest.weights_file(folder)
    if contest.weights is None:
        write_random_weights(graph, x, weights)

    size, outputs = (graph.input.w, graph.input.h), finish_line(graph)
    load = partial(nd.load, contest.cfg, device="cpu", size=size, threads=threads, outputs=outputs)
    net, is_half = load(weights), contest.precision == "half"
    result.mirror_change = mirror_change(net.forward, x)
    expected = net.forward(x)

    start = time.perf_counter()
    steps = {OURS: our_step(contest, weights, threads)}
    result.load_s = time.perf_counter() - start
    result.engines[OURS] = Entry()
    if is_half:
        rounded = write_in_bf16(graph, weights, folder)
        result.sensitivity = relative_error(load(rounded).forward(x), expected)
        result.engines[OURS] = _judge_update(contest, weights, rounded, threads, folder)
        result.engines[OURS_IN_FP32] = Entry()
        steps[OURS_IN_FP32] = our_step(replace(contest, precision="fp32"), weights, threads)
    if result.engines[OURS].failed:
        del steps[OURS]
    result.allowed = allowance(contest.precision, result.sensitivity)
    try:
        require("torch")
        from numba_darknet.profiling.race.twin import Twin

        twin = Twin(Model(graph, weights, training=False), bf16=_autocasts(contest))
        result.engines[PYTORCH] = judge(twin.forward(x), expected, result.allowed)
    except CannotRun as reason:
        result.engines[PYTORCH] = Entry(skipped=str(reason))
    if result.engines[PYTORCH].error is not None:
        steps[PYTORCH] = pytorch_step(contest, weights, threads)

    heat = take_turns(steps, schedule)
    for name, step in steps.items():
        # A run that has diverged does other work than a healthy one.
        if not 0 < (loss := step()) < float("inf"):
            result.engines[name].failed = f"its loss became {loss}"
            del heat.timings[name]
    result.record(heat)
    return result


def _autocasts(contest: Contest) -> bool:
    """Where the processor has no bfloat16, PyTorch emulates it, and is far quicker in float32."""
    has_bf16 = any(kind.weight == "bf16" for kind, _ in this_machine().dots)
    return contest.precision == "half" and has_bf16


def _judge_update(
    contest: Contest, weights: Path, rounded: Path, threads: int, folder: Path
) -> Entry:
    """Our update in half against that in float32, which `rounded` weights change a little too."""
    exact = replace(contest, precision="fp32")
    expected = _update(exact, weights, threads, folder)
    sensitivity = relative_error(_update(exact, rounded, threads, folder), expected)
    allowed = allowance("half", sensitivity)
    return judge(_update(contest, weights, threads, folder), expected, allowed)


def _update(contest: Contest, weights: Path, threads: int, folder: Path) -> list[Array]:
    """How one step changes all the filters."""
    graph, trained = read_graph(contest.cfg, contest.overrides), folder / "trained.weights"
    trainer, step = _our_trainer(contest, weights, threads, PLAIN)
    step()
    trainer.save(trained)
    before, after = (Model(graph, path, training=False).arrays for path in (weights, trained))
    changes = [(after[key] - before[key]).ravel() for key in before if key[1] == "weights"]
    return [np.concatenate(changes)]


def our_step(contest: Contest, weights: Path, threads: int) -> Callable[[], float]:
    return _our_trainer(contest, weights, threads, GENTLE)[1]


def _our_trainer(
    contest: Contest, weights: Path, threads: int, keys: Mapping[str, object]
) -> tuple[nd.Trainer, Callable[[], float]]:
    graph = read_graph(contest.cfg, contest.overrides)
    rows = graph.net.rows
    overrides = {**contest.overrides, **keys, "batch": rows, "subdivisions": 1}
    trainer = nd.Trainer(
        contest.cfg,
        weights,
        device="cpu",
        threads=threads,
        precision=contest.precision,
        overrides=overrides,
    )
    x, truth = pictures(graph, rows), boxes(graph, rows)
    return trainer, lambda: trainer.step(x, truth)


def pytorch_step(contest: Contest, weights: Path, threads: int) -> Callable[[], float]:
    require("torch").set_num_threads(threads)
    from numba_darknet.profiling.race.twin import Twin

    graph = read_graph(contest.cfg, {**contest.overrides, **GENTLE})
    twin = Twin(Model(graph, weights, training=False), bf16=_autocasts(contest))
    x = pictures(graph, graph.net.rows)
    return lambda: twin.step(x)

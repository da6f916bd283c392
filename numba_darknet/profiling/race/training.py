"""The training race: our step with YOLO's loss against PyTorch's with a square loss."""

import time
from collections.abc import Callable
from pathlib import Path

import numba_darknet as nd
from numba_darknet.model.model import Model, read_graph
from numba_darknet.profiling.race.checking import finish_line, judge, mirror_change
from numba_darknet.profiling.race.contest import OURS, CannotRun, Contest, Entry, Result
from numba_darknet.profiling.race.inputs import boxes, pictures, write_random_weights
from numba_darknet.profiling.race.peers import require
from numba_darknet.profiling.race.timing import Schedule, take_turns

PYTORCH = "pytorch"
# The rate does not change the work. One this small keeps the weights where they were checked.
GENTLE = {"learning_rate": 1e-7}


def race_training(contest: Contest, threads: int, schedule: Schedule, folder: Path) -> Result:
    graph = read_graph(contest.cfg, contest.overrides)
    graph.require_detector("The training race takes no classifier.")
    x = pictures(graph, graph.net.rows)
    result = Result("train", contest.name, x.shape, "given" if contest.weights else "random")
    weights = contest.weights_file(folder)
    if contest.weights is None:
        write_random_weights(graph, x, weights)

    size, outputs = (graph.input.w, graph.input.h), finish_line(graph)
    net = nd.load(contest.cfg, weights, device="cpu", size=size, threads=threads, outputs=outputs)
    result.mirror_change = mirror_change(net.forward, x)

    start = time.perf_counter()
    steps = {OURS: our_step(contest, weights, threads)}
    result.load_s = time.perf_counter() - start
    result.engines[OURS] = Entry()
    try:
        require("torch")
        from numba_darknet.profiling.race.twin import Twin

        twin = Twin(Model(graph, weights, training=False))
        result.engines[PYTORCH] = judge(twin.forward(x), net.forward(x))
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


def our_step(contest: Contest, weights: Path, threads: int) -> Callable[[], float]:
    graph = read_graph(contest.cfg, contest.overrides)
    rows = graph.net.rows
    overrides = {**contest.overrides, **GENTLE, "batch": rows, "subdivisions": 1}
    trainer = nd.Trainer(contest.cfg, weights, device="cpu", threads=threads, overrides=overrides)
    x, truth = pictures(graph, rows), boxes(graph, rows)
    return lambda: trainer.step(x, truth)


def pytorch_step(contest: Contest, weights: Path, threads: int) -> Callable[[], float]:
    require("torch").set_num_threads(threads)
    from numba_darknet.profiling.race.twin import Twin

    graph = read_graph(contest.cfg, {**contest.overrides, **GENTLE})
    twin, x = Twin(Model(graph, weights, training=False)), pictures(graph, graph.net.rows)
    return lambda: twin.step(x)

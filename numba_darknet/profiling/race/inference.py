"""The inference race: one picture, from an NCHW array to the outputs' arrays."""

import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import numba_darknet as nd
from numba_darknet.model.model import Model, read_graph
from numba_darknet.profiling.race import quantising
from numba_darknet.profiling.race.checking import (
    TOLERANCE,
    Referee,
    allowance,
    finish_line,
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
    Forward,
    Result,
)
from numba_darknet.profiling.race.inputs import pictures, write_random_weights
from numba_darknet.profiling.race.peers import Job, start_peer
from numba_darknet.profiling.race.timing import Schedule, take_turns

CALIBRATION_PICTURES = 8


def race_inference(
    contest: Contest, peers: Sequence[str], threads: int, schedule: Schedule, folder: Path
) -> Result:
    graph, precision = read_graph(contest.cfg, size=contest.size), contest.precision
    x, finish = pictures(graph, 1), finish_line(graph)
    result = Result.of("infer", contest, x.shape)
    weights = contest.weights_file(folder)
    if contest.weights is None:
        write_random_weights(graph, x, weights)
    load = partial(nd.load, contest.cfg, device="cpu", size=contest.size, threads=threads)

    # A second network shows the values at which the peers stop, and ours from the same pass.
    net = load(weights, outputs=[*finish, *graph.default_outputs])
    result.mirror_change = mirror_change(net.forward, x)
    at_finish = Referee(lambda x: net.forward(x)[: len(finish)], x)
    at_heads = Referee(lambda x: net.forward(x)[len(finish) :], x)

    job = Job(Model(graph, weights, training=False), finish, threads, folder, precision)
    if precision == "half":
        rounded = load(write_in_bf16(graph, weights, folder), outputs=finish).forward(x)
        result.sensitivity = relative_error(rounded, at_finish.expected)
    elif precision == "int8":
        samples = pictures(graph, 1 + CALIBRATION_PICTURES)[1:]
        try:
            job = quantising.quantised(job, samples)
        except CannotRun as reason:
            raise CannotRun(f"the peers' int8 graph cannot be made: {reason}") from None
        result.sensitivity = relative_error(quantising.simulation(job)(x), at_finish.expected)
        if contest.calibration is None:
            _calibrate(contest, samples, threads, folder)
    result.allowed = allowance(precision, result.sensitivity)

    start = time.perf_counter()
    engines: dict[str, Forward] = {OURS: load(weights, **contest.arithmetic(folder)).forward}
    result.load_s = time.perf_counter() - start
    result.engines[OURS] = at_heads.judge(engines[OURS], result.allowed)
    if precision != "fp32":
        if not result.engines[OURS].failed:  # the error to show is that where the peers stop
            stopping = load(weights, outputs=finish, **contest.arithmetic(folder))
            result.engines[OURS] = at_finish.judge(stopping.forward, result.allowed)
        engines[OURS_IN_FP32] = load(weights).forward
        result.engines[OURS_IN_FP32] = at_heads.judge(engines[OURS_IN_FP32], TOLERANCE)

    for name in peers:
        try:
            engines[name] = start_peer(name, job)
        except CannotRun as reason:
            result.engines[name] = Entry(skipped=str(reason))
        else:
            result.engines[name] = at_finish.judge(engines[name], result.allowed)

    right = [name for name in engines if not result.engines[name].failed]
    result.record(take_turns({name: partial(engines[name], x) for name in right}, schedule))
    return result


def _calibrate(contest: Contest, samples: Array, threads: int, folder: Path) -> None:
    pixels = np.rint(255 * samples).astype(np.uint8).transpose(0, 2, 3, 1)
    files = contest.cfg, contest.weights_file(folder)
    out = contest.arithmetic(folder)["calibration"]
    # Random weights have no detections to protect, so any layer may take 8 bits, as in the peers.
    limits: dict[str, Any] = {} if contest.weights else {"tolerance": 1}
    nd.calibrate(*files, list(pixels), out, size=contest.size, threads=threads, **limits)

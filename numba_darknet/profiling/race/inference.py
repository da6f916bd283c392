"""The inference race: one picture, from an NCHW array to the outputs' arrays."""

import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numba_darknet as nd
from numba_darknet.model.model import Model, read_graph
from numba_darknet.profiling.race.checking import finish_line, judge, mirror_change
from numba_darknet.profiling.race.contest import OURS, CannotRun, Contest, Entry, Forward, Result
from numba_darknet.profiling.race.inputs import pictures, write_random_weights
from numba_darknet.profiling.race.peers import Job, start_peer
from numba_darknet.profiling.race.timing import Schedule, take_turns


def race_inference(
    contest: Contest, peers: Sequence[str], threads: int, schedule: Schedule, folder: Path
) -> Result:
    graph = read_graph(contest.cfg, size=contest.size)
    x, finish = pictures(graph, 1), finish_line(graph)
    result = Result("infer", contest.name, x.shape, "given" if contest.weights else "random")
    weights = contest.weights_file(folder)
    if contest.weights is None:
        write_random_weights(graph, x, weights)

    # A second network shows the values at which the peers stop, and ours from the same pass.
    load = partial(nd.load, contest.cfg, weights, device="cpu", size=contest.size, threads=threads)
    reference = load(outputs=[*finish, *graph.default_outputs]).forward
    result.mirror_change = mirror_change(reference, x)
    expected = reference(x)
    del reference

    start = time.perf_counter()
    engines: dict[str, Forward] = {OURS: load().forward}
    result.load_s = time.perf_counter() - start
    result.engines[OURS] = judge(engines[OURS](x), expected[len(finish) :])

    job = Job(Model(graph, weights, training=False), finish, threads, folder)
    for name in peers:
        try:
            engines[name] = start_peer(name, job)
        except CannotRun as reason:
            result.engines[name] = Entry(skipped=str(reason))
        else:
            result.engines[name] = judge(engines[name](x), expected[: len(finish)])

    right = [name for name in engines if not result.engines[name].failed]
    result.record(take_turns({name: partial(engines[name], x) for name in right}, schedule))
    return result

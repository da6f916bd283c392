"""The race against PyTorch with cuDNN, eager and replayed from a CUDA graph.

Every call starts and ends with arrays on the host. PyTorch stops at the inputs of the heads and
trains with a square loss; numba-darknet computes the heads and the real loss.
"""

import importlib.util
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numba_darknet as nd
from numba_darknet.formats.json_report import write_json
from numba_darknet.model.model import Model, read_graph
from numba_darknet.profiling.race.checking import (
    TOLERANCE,
    finish_line,
    mirror_change,
    relative_error,
)
from numba_darknet.profiling.race.contest import OURS, Contest, Entry, Result
from numba_darknet.profiling.race.inputs import boxes, pictures, write_random_weights
from numba_darknet.profiling.race.timing import Schedule, take_turns
from numba_darknet.profiling.race.training import GENTLE
from numba_darknet.targets.choice import open_target

SCHEDULE = Schedule(rounds=4, burst_s=0.15, pause_s=0)
REDUCED_TOLERANCE = 3e-2


class Race(NamedTuple):
    """`goal` is how many times as fast as eager PyTorch we want to be."""

    kind: str
    contest: Contest
    precision: str
    goal: float


def standard_races(device: str, assets: Path) -> Iterator[Race]:
    tiny = assets / "cfg" / "alexeyab" / "yolov4-tiny.cfg"
    fastest = assets / "models" / "yolo-fastest-1.1" / "yolo-fastest-1.1.cfg"
    weights = fastest.with_suffix(".weights")
    for precision in "fp32", "tf32", "fp16":
        try:
            open_target(device, None, precision, None)
        except nd.DarknetError as error:
            print(f"No race in {precision}: {error}")
            continue
        yield Race("infer", Contest("yolov4-tiny", tiny, None, (416, 416)), precision, 2)
        yield Race("infer", Contest("yolo-fastest", fastest, weights, (320, 320)), precision, 2)
        if precision != "fp16":
            yield Race("train", Contest("yolo-fastest", fastest, weights, batch=32), precision, 1.5)
            yield Race("train", Contest("yolov4-tiny", tiny, None, (416, 416), 64), precision, 0.7)


def compile_kernels(device: str, assets: Path, out: Path) -> bool:
    """Fills the cache, so that the race's time goes to racing."""
    for race in standard_races(device, assets):
        _our_call(race, device, None)
    return True


def race_all(device: str, assets: Path, out: Path) -> bool:
    if importlib.util.find_spec("torch") is None:
        print('PyTorch is not installed. Run pip install ".[bench]".')
        return False
    results = []
    for race in standard_races(device, assets):
        with TemporaryDirectory(prefix="nd-race-") as folder:
            results.append((race, run_race(race, device, Path(folder))))
        print(describe(*results[-1]), flush=True)
        report = [{"precision": r.precision, "goal": r.goal, **asdict(x)} for r, x in results]
        write_json(report, str(out / "race.json"))
    return not any(entry.failed for _, result in results for entry in result.engines.values())


def run_race(race: Race, device: str, folder: Path) -> Result:
    """Only an engine whose forward pass agrees with our CPU target's is timed."""
    from gpu_checks.pytorch import Rival

    contest, graph = race.contest, read_graph(race.contest.cfg, race.contest.overrides | GENTLE)
    x, weights = pictures(graph, graph.net.rows), contest.weights_file(folder)
    if contest.weights is None:
        write_random_weights(graph, x[:4], weights)
    result = Result(race.kind, contest.name, x.shape, "given" if contest.weights else "random")

    size, outputs = (graph.input.w, graph.input.h), finish_line(graph)
    on_cpu, ours = (
        nd.load(contest.cfg, weights, size=size, outputs=outputs, device=name, precision=precision)
        for name, precision in (("cpu", "fp32"), (device, race.precision))
    )
    result.mirror_change, expected = mirror_change(on_cpu.forward, x[:1]), on_cpu.forward(x[:1])
    errors = {OURS: relative_error(ours.forward(x[:1]), expected)}
    calls = {OURS: _our_call(race, device, weights)}
    # Beside the simulator, which is for trying this script out, PyTorch runs on the CPU.
    for graphed in (False,) if device == "cuda-sim" else (False, True):
        model = Model(graph, weights, training=False)
        rival = Rival(model, device.replace("cuda-sim", "cpu"), race.precision, graphed)
        name = "pytorch graph" if graphed else "pytorch eager"
        errors[name] = relative_error(rival.forward(x[:1])(), expected)
        calls[name] = rival.step(x) if race.kind == "train" else rival.forward(x)

    tolerance = TOLERANCE if race.precision == "fp32" else REDUCED_TOLERANCE
    for name, error in errors.items():
        result.engines[name] = Entry(error=error)
        if not error <= tolerance:
            result.engines[name] = Entry(failed=f"its outputs are off by {error:.1e}")
            del calls[name]
    heat = take_turns(calls, SCHEDULE)
    for name, call in calls.items():
        if isinstance(loss := call(), float) and not 0 < loss < float("inf"):
            result.engines[name].failed = f"its loss became {loss}"
            del heat.timings[name]
    result.record(heat)
    return result


def describe(race: Race, result: Result) -> str:
    ours, words = result.engines[OURS].timing, []
    for name, entry in result.engines.items():
        if entry.timing is None:
            words.append(f"{name} FAILED: {entry.failed}")
            continue
        words.append(f"{name} {entry.timing.median_ms:.2f} ms")
        if ours and name != OURS:
            goal = f", goal {race.goal}x" if name == "pytorch eager" else ""
            words[-1] += f" (our speed {entry.timing.median_ms / ours.median_ms:.2f}x{goal})"
    return f"{race.kind} {result.name} x{result.input[0]} {race.precision}: {'; '.join(words)}"


def _our_call(race: Race, device: str, weights: Path | None) -> Callable[[], object]:
    cfg, overrides, precision = race.contest.cfg, race.contest.overrides | GENTLE, race.precision
    graph = read_graph(cfg, overrides)
    x, truth = pictures(graph, graph.net.rows), boxes(graph, graph.net.rows)
    if race.kind == "train":
        trainer = nd.Trainer(cfg, weights, device=device, precision=precision, overrides=overrides)
        return lambda: trainer.step(x, truth)
    size = graph.input.w, graph.input.h
    net = nd.load(cfg, weights, device=device, precision=precision, batch=len(x), size=size)
    return lambda: net.forward(x)

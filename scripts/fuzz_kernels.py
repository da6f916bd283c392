"""Runs random, hostile networks with every access to memory checked.

Usage: python scripts/fuzz_kernels.py [--device plan|cpu|cuda-sim] [--first N] [--count N]

Network N is always the same. After a crash, the last number printed names it.
"""

import argparse
import faulthandler
import random
import sys
import warnings
from collections import Counter
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest import mock

import numpy as np
from fuzzing.guards import guarded
from fuzzing.networks import hostile_boxes, hostile_values, write_network
from fuzzing.pictures import show_pictures
from fuzzing.plans import check_plans, is_small

import numba_darknet as nd
from numba_darknet.formats.weights import write_weights
from numba_darknet.graph.graph import Graph
from numba_darknet.targets.cpu.chains import Chaining


def try_network(number: int, folder: Path, device: str) -> str:
    """What became of it. Only a `DarknetError` counts as a refusal."""
    rng = random.Random(number)
    try:
        graph = write_network(rng, folder / "a.cfg")
        launches = check_plans(graph)
        if device == "plan" or not is_small(graph, launches):
            return "planned" if launches else "too large to plan"
        with guarded(), _chained_at_random(rng):
            _run(rng, graph, folder / "a.weights", device)
    except nd.DarknetError:
        return "refused"
    return "ran"


def _chained_at_random(rng: random.Random) -> AbstractContextManager[object]:
    """Chains never pay in networks so small. Half of them get any that is allowed."""
    if rng.random() < 0.5:
        return nullcontext()
    return mock.patch.multiple(
        Chaining, _time_alone=lambda *_: 1e30, _touch_cost=lambda *_: 1e9 * rng.random()
    )


def _run(rng: random.Random, graph: Graph, weights: Path, device: str) -> None:
    loaded = (p for n in graph.nodes if not n.layer.dontload for p in n.params if p.loaded)
    seen = rng.choice([0, 10**5, 2**64 - 1])
    write_weights(weights, seen, [hostile_values(rng, (sum(param.size for param in loaded),))])
    options: dict[str, Any] = {"device": device, "threads": rng.choice([1, 2, 3, 16])}
    options["workspace_mb"] = rng.choice([None, None, 0])
    x = hostile_values(rng, (graph.net.rows, *graph.input))
    net = nd.load(graph.path, weights, batch=graph.net.batch, **options)
    net.forward(x)
    show_pictures(rng, net, graph, weights.with_name("a.png"))
    trainer = nd.Trainer(graph.path, weights, **options)
    for _ in range(2):  # the second step has whatever the first made of the weights
        for truth in _truths(rng, graph, len(x)):
            with suppress(nd.DarknetError):  # bad truth, or a loss that is not finite
                trainer.step(x, truth)


def _truths(rng: random.Random, graph: Graph, rows: int) -> list[Any]:
    """Any at all, and the nearest that a step accepts, which reaches the kernels."""
    if not graph.heads:
        values = hostile_values(rng, (rows, graph.nodes[-1].shape.size))
        return [np.nan_to_num(values)]
    boxes = [hostile_boxes(rng) for _ in range(rows)]
    lowest, highest = [0, 0, 0, 1e-38, 1e-38], [graph.classes - 1, 1, 1, 1.5, 1.5]
    tamed = [np.clip(np.nan_to_num(one), lowest, highest) for one in boxes]
    return [boxes, [np.column_stack([one[:, 0] // 1, one[:, 1:]]) for one in tamed]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["plan", "cpu", "cuda-sim"], default="cpu")
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--folder", type=Path, help="keeps the files of the last network")
    asked = parser.parse_args()
    faulthandler.enable()
    warnings.simplefilter("ignore")
    np.seterr(all="ignore")
    outcomes: Counter[str] = Counter()
    with TemporaryDirectory() as scratch:
        for number in range(asked.first, asked.first + asked.count):
            print(number, end=" ", file=sys.stderr, flush=True)
            outcomes[try_network(number, asked.folder or Path(scratch), asked.device)] += 1
    print(", ".join(f"{outcome}: {count}" for outcome, count in outcomes.most_common()))


if __name__ == "__main__":
    main()

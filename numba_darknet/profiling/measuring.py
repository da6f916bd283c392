"""Times the real program, and says what bounds each launch."""

import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from numba_darknet.profiling.advice import advice
from numba_darknet.profiling.peaks import Peaks
from numba_darknet.profiling.subjects import Subject
from numba_darknet.profiling.traffic import bytes_moved
from numba_darknet.targets.base import Launch

LEAST_RUNS = 3
# A launch this short is mostly the cost of starting it.
SHORT_MS = 0.004
# Below this share of both roofs, a launch waits for something else.
NEAR_A_ROOF = 0.3
Result = TypeVar("Result")


@dataclass(frozen=True)
class Row:
    """One launch, or all of a layer's. `ms` covers a whole call, with every subdivision.

    `gflops` counts the direct sum. `performed_gflops` and `share_of_peak` count what is done.
    """

    layer: int | None
    type: str
    kernel: str
    ms: float
    share: float
    gflops: float
    gb_per_s: float
    bound: str
    numbers: str
    performed_gflops: float
    share_of_peak: float


@dataclass(frozen=True)
class LaunchRow(Row):
    order: int


@dataclass(frozen=True)
class LayerRow(Row):
    """Shapes are (channels, height, width). The update has neither shapes nor a line."""

    inputs: list[tuple[int, ...]]
    out: tuple[int, ...] | None
    line: int | None
    advice: str


@dataclass(frozen=True)
class Cost:
    """`performed` is the arithmetic that is really done, of the `flops` that a direct sum has."""

    ms: float = 0.0
    flops: float = 0.0
    performed: float = 0.0
    bytes: float = 0.0
    ms_at_peak: float = 0.0

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(
            *(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True))
        )


def repeat(call: Callable[[], Result], seconds: float) -> list[Result]:
    """The results of a few calls, and of as many more as fit in `seconds`, after a warm-up."""
    call()
    results: list[Result] = []
    end = time.perf_counter() + seconds
    while len(results) < LEAST_RUNS or time.perf_counter() < end:
        results.append(call())
    return results


def call_times_ms(call: Callable[[], object], seconds: float) -> list[float]:
    def timed() -> float:
        start = time.perf_counter()
        call()
        return 1000 * (time.perf_counter() - start)

    return repeat(timed, seconds)


def launch_costs(subject: Subject, seconds: float, peaks: Peaks) -> list[tuple[Launch, Cost]]:
    """In the order of the program, each with its median time."""

    def timed() -> list[float]:
        return [s for stage in subject.stages for s in stage.program.timed_run().tolist()]

    times = np.median(repeat(timed, seconds), axis=0).tolist()
    launches = [(launch, stage.repeats) for stage in subject.stages for launch in stage.launches]
    costs = []
    for (launch, repeats), taken in zip(launches, times, strict=True):
        flops = launch.flops, launch.flops * launch.performed_share
        amounts = 1000 * taken, *flops, bytes_moved(launch), peaks.ms_at_peak(launch)
        costs.append((launch, Cost(*(amount * repeats for amount in amounts))))
    return costs


def rows_of(
    subject: Subject, costs: list[tuple[Launch, Cost]], peaks: Peaks
) -> tuple[list[LaunchRow], list[LayerRow]]:
    """For launches and for layers, hottest first."""
    total = sum(cost.ms for _, cost in costs) or 1.0

    def row(launch: Launch, cost: Cost) -> Row:
        layer, per_ms = launch.layer, 1 / cost.ms if cost.ms else 0.0
        return Row(
            layer,
            "update" if layer is None else subject.graph.nodes[layer].layer.section.kind,
            launch.name,
            cost.ms,
            share=cost.ms / total,
            gflops=cost.flops * per_ms / 1e6,
            gb_per_s=cost.bytes * per_ms / 1e6,
            bound=_bound(cost, peaks),
            numbers=launch.numbers,
            performed_gflops=cost.performed * per_ms / 1e6,
            share_of_peak=cost.ms_at_peak * per_ms,
        )

    launches = [LaunchRow(**vars(row(*pair)), order=order) for order, pair in enumerate(costs)]
    launches.sort(key=lambda launch: -launch.ms)
    sums: dict[int | None, Cost] = defaultdict(Cost)
    for launch, cost in costs:
        sums[launch.layer] += cost
    hottest = {launch.layer: costs[launch.order][0] for launch in reversed(launches)}
    layers = [_layer_row(subject, hottest[i], row(hottest[i], cost)) for i, cost in sums.items()]
    return launches, sorted(layers, key=lambda layer: -layer.ms)


def _layer_row(subject: Subject, hottest: Launch, row: Row) -> LayerRow:
    node = None if row.layer is None else subject.graph.nodes[row.layer]
    return LayerRow(
        **vars(row),
        inputs=[tuple(shape) for shape in node.inputs] if node else [],
        out=tuple(node.shape) if node else None,
        line=node.layer.section.place.line if node else None,
        advice=advice(subject, node, hottest, row.bound),
    )


def _bound(cost: Cost, peaks: Peaks) -> str:
    if cost.ms < SHORT_MS:
        return "launch"
    if not cost.bytes:
        return "assisting"
    gb_per_s = cost.bytes / cost.ms / 1e6
    shares = {"arithmetic": cost.ms_at_peak / cost.ms}
    if gb_per_s <= peaks.memory_gb_per_s:
        shares |= {"memory": gb_per_s / peaks.memory_gb_per_s, "latency": NEAR_A_ROOF}
    else:  # the last-level cache lies somewhere between the two roofs
        shares["cache"] = max(gb_per_s / peaks.cache_gb_per_s, NEAR_A_ROOF)
    return max(shares, key=shares.__getitem__)

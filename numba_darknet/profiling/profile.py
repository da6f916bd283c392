"""A whole profile, as `nd profile` prints and saves it."""

import statistics
from dataclasses import dataclass
from pathlib import Path

from numba_darknet.profiling.loading import loading_ms
from numba_darknet.profiling.measuring import (
    LaunchRow,
    LayerRow,
    call_times_ms,
    launch_costs,
    rows_of,
)
from numba_darknet.profiling.peaks import Peaks, measure_peaks
from numba_darknet.profiling.race.machine import load_meter
from numba_darknet.profiling.subjects import Subject
from numba_darknet.targets.progress import Tally


@dataclass(frozen=True)
class Profile:
    """`total_ms` is a whole call without timers. `compile_s` is in none of the times."""

    device: str
    precision: str
    batch: int
    total_ms: float
    launches_ms: float
    loading_cpu_ms: float | None
    compile_s: float
    peaks: Peaks
    layers: list[LayerRow]
    launches: list[LaunchRow]
    cores_of_others: float | None


def profile(subject: Subject, precision: str, seconds: float, data: Path | None) -> Profile:
    compile_s = Tally.seconds
    total_ms = statistics.median(call_times_ms(subject.call, seconds / 2))
    peaks = measure_peaks(subject.target, subject.launches)
    busy = load_meter()
    costs = launch_costs(subject, seconds / 2, peaks)
    cores_of_others = busy()
    loading = loading_ms(subject.engine, data) if subject.engine else None
    launches, layers = rows_of(subject, costs, peaks)
    times = total_ms, sum(row.ms for row in launches), loading, compile_s
    return Profile(
        subject.target.name,
        precision,
        subject.rows,
        *times,
        peaks,
        layers,
        launches,
        cores_of_others,
    )


def trace_events(result: Profile) -> dict[str, object]:
    """The launches end to end, each as long as its median, in the format that Perfetto opens."""
    events, start = [], 0.0
    for row in sorted(result.launches, key=lambda row: row.order):
        name = row.kernel if row.layer is None else f"{row.layer} {row.kernel}"
        timing = {"ts": 1000 * start, "dur": 1000 * row.ms, "pid": 1, "tid": 1}
        events.append({"name": name, "cat": row.type, "ph": "X", **timing, "args": vars(row)})
        start += row.ms
    return {"traceEvents": events, "displayTimeUnit": "ms"}

"""Results as text."""

from numba_darknet.profiling.race.contest import Entry, Result
from numba_darknet.profiling.race.machine import Machine

TITLES = {"infer": "Inference", "train": "Training step"}
# Engines whose threads spin, ncnn above all, lose far more than their share to a busy neighbour.
TOLERABLE_CORES_OF_OTHERS = 0.1


def machine_text(machine: Machine, threads: int) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in machine.versions.items())
    hardware = f"{machine.processor}, {machine.cores} cores, {machine.system}"
    return f"{hardware}; threads: {threads}\n{versions}"


def result_text(result: Result) -> str:
    rows, _, height, width = result.input
    has_memory = any(entry.peak_mb is not None for entry in result.engines.values())
    lines = [
        f"{TITLES[result.race]}: {result.name}, {width} x {height}, batch {rows}, "
        f"{result.weights} weights, {result.precision}",
        f"  {'ms':14}{'best':>9}{'median':>9}{'quartiles':>21}{'calls':>7}{'error':>9}"
        + (f"{'peak MB':>9}" if has_memory else ""),
        *(f"  {name:14}{_entry_text(entry)}" for name, entry in result.engines.items()),
    ]
    if result.ratios:
        ratios = (f"{kind} {r.value:.2f} ({r.peer})" for kind, r in result.ratios.items())
        lines.append(f"  Our time over the fastest peer's: {', '.join(ratios)}")
    if result.over_fp32 is not None:
        lines.append(f"  Our median time over our own in fp32: {result.over_fp32:.2f}")
    if result.sensitivity is not None:
        lines.append(
            f"  Outputs may be off by {result.allowed:.1e}. Rounding alone moves them by "
            f"{result.sensitivity:.1e}, and a mirrored input by {result.mirror_change:.1e}."
        )
    if (busy := result.cores_of_others or 0) > TOLERABLE_CORES_OF_OTHERS:
        lines.append(f"  Do not trust these times: other processes kept {busy:.1f} cores busy.")
    start = f"  Our load, not in the times: {result.load_s:.2f} s"
    if result.compile_and_load_s is not None:
        start += f"; with an empty kernel cache, {result.compile_and_load_s:.1f} s"
    return "\n".join([*lines, start])


def _entry_text(entry: Entry) -> str:
    timing = entry.timing
    if timing is None:
        return f"FAILED: {entry.failed}" if entry.failed else f"skipped: {entry.skipped}"
    spread = "{:.2f} to {:.2f}".format(*timing.spread_ms)
    error = "" if entry.error is None else f"{entry.error:.0e}"
    memory = "" if entry.peak_mb is None else f"{entry.peak_mb:9.0f}"
    times = f"{timing.best_ms:9.2f}{timing.median_ms:9.2f}{spread:>21}"
    return f"{times}{timing.calls:7}{error:>9}{memory}"

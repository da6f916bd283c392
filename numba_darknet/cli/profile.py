"""`nd profile`: where the time of a forward pass or a training step goes."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console

from numba_darknet.cli import options
from numba_darknet.cli.output import (
    prepare_json,
    print_columns,
    printable,
    results_console,
    write_json,
)
from numba_darknet.errors import Place
from numba_darknet.formats.outputs import prepare_outputs

if TYPE_CHECKING:
    from numba_darknet.profiling.measuring import LayerRow, Row
    from numba_darknet.profiling.profile import Profile
    from numba_darknet.profiling.subjects import Subject

_HEADINGS = "layer", "type", "kernel", "ms", "share", "GFLOP/s", "of peak", "GB/s", "bound"
_TOLERABLE_CORES_OF_OTHERS = 0.25
_ADVISED = 5  # layers; the JSON has advice for all


@options.infers
def profile(
    cfg: options.CfgArgument,
    weights: options.OptionalWeights = None,
    train: options.TimeTraining = False,
    batch: options.TimedBatch = None,
    assignments: options.TimedOverrides = None,
    data: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="With --train: time the loading of this .data's pictures."
        ),
    ] = None,
    seconds: options.Seconds = 2.0,
    top: Annotated[int, typer.Option(min=1, metavar="N", help="Rows in each table.")] = 15,
    json: options.Json = None,
    overwrite: options.Overwrite = False,
    trace: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a trace that Perfetto opens.")
    ] = None,
    roofline: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the roofline as a PNG.")
    ] = None,
    assembly: Annotated[
        str | None,
        typer.Option(
            metavar="LAYER[:KERNEL]",
            help="Only print the assembly, or PTX, of that layer's main kernel or a named one.",
        ),
    ] = None,
    *,
    computing: options.InferenceOptions,
) -> None:
    """Time every kernel launch, hottest first, and say what bounds it."""
    from numba_darknet.profiling import subjects
    from numba_darknet.profiling.profile import profile, trace_events
    from numba_darknet.profiling.roofline import save_roofline
    from numba_darknet.training.settings import parse_assignments

    if data is not None and not train:
        raise Place("--data").error("only training loads data.", "Add --train.")
    inputs = cfg, weights, data, computing["calibration"]
    prepare_json(json, *inputs, overwrite=overwrite)
    prepare_outputs([trace], [*inputs, json], flag="--trace", overwrite=overwrite)
    others = *inputs, json, trace
    prepare_outputs([roofline], others, flag="--roofline", overwrite=overwrite)
    make = subjects.training if train else subjects.inference
    subject = make(cfg, weights, batch, parse_assignments(assignments), **computing)
    if assembly is not None:
        print(_listing(subject, assembly))
        return
    result = profile(subject, computing["precision"], seconds, data)
    _show(
        results_console(json, trace, roofline),
        result,
        top,
        "A training step" if train else "A forward pass",
        subject.graph.path,
    )
    write_json(asdict(result), json)
    write_json(trace_events(result), trace)
    if roofline is not None:
        save_roofline(roofline, result)


def _listing(subject: "Subject", wanted: str) -> str:
    layer, _, kernel = wanted.partition(":")
    own = [launch for launch in subject.launches if str(launch.layer) == layer]
    matches = [launch for launch in own if launch.name.startswith(kernel)]
    if not matches:
        names = ", ".join(dict.fromkeys(launch.name for launch in own))
        raise Place(f"--assembly {wanted}").error(
            "no launch is of that layer and kernel.",
            f"The layer has: {names}." if own else "Name a layer that the profile lists.",
        )
    return subject.target.listing(max(matches, key=lambda launch: launch.flops))


def _show(console: Console, result: "Profile", top: int, title: str, cfg: Path) -> None:
    for name, rows in ("Launches", result.launches), ("Layers", result.layers):
        console.print(f"{name}: the hottest {min(top, len(rows))} of {len(rows)}")
        _show_rows(console, rows[:top])
        console.print()
    for layer in result.layers[: min(top, _ADVISED)]:
        console.print(printable(f"{_title(layer, cfg)}\n  {layer.advice}"))
    console.print()
    console.print(
        f"{title} of batch {result.batch} on {result.device}, in {result.precision}: "
        f"{result.total_ms:.2f} ms (its launches, timed apart: {result.launches_ms:.2f} ms)",
        style="bold",
    )
    if result.loading_cpu_ms is not None:
        console.print(
            f"Loading a batch, beside the step: {result.loading_cpu_ms:.2f} ms of one core"
        )
    console.print(f"Measured peaks, {result.peaks}")
    console.print(f"Compiling, not in the times: {result.compile_s:.1f} s")
    if (busy := result.cores_of_others or 0) > _TOLERABLE_CORES_OF_OTHERS:
        console.print(f"Do not trust these times: other processes kept {busy:.1f} cores busy.")


def _title(layer: "LayerRow", cfg: Path) -> str:
    if layer.out is None:
        return f"The update, {layer.share:.0%}"
    *inputs, out = (" x ".join(map(str, shape[::-1])) for shape in (*layer.inputs, layer.out))
    shapes = f"{' and '.join(inputs)} -> {out}"
    return f"{cfg.name}:{layer.line}: layer {layer.layer}, {shapes}, {layer.share:.0%}"


def _show_rows(console: Console, rows: Sequence["Row"]) -> None:
    cells = [
        (
            "" if row.layer is None else str(row.layer),
            row.type,
            row.kernel,
            f"{row.ms:.3f}",
            f"{row.share:.1%}",
            f"{row.gflops:.0f}",
            f"{row.share_of_peak:.0%}",
            f"{row.gb_per_s:.1f}",
            row.bound,
        )
        for row in rows
    ]
    print_columns(console, _HEADINGS, cells, left={"type", "kernel", "bound"})

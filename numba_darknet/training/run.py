"""A whole training run, from its flags to its final weights: `nd train`."""

import sys
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

from numba_darknet import zoo
from numba_darknet.errors import Place, without_warnings
from numba_darknet.formats.cfg import override_text
from numba_darknet.formats.files import StrPath
from numba_darknet.graph.graph import Graph
from numba_darknet.inference.arguments import whole_number
from numba_darknet.model.classifier import require_classifier
from numba_darknet.model.model import read_graph
from numba_darknet.targets.device_flags import device_options
from numba_darknet.training.distributed import launching
from numba_darknet.training.distributed.placement import parse_gpus
from numba_darknet.training.distributed.ranks import is_launched, world
from numba_darknet.training.folder import RunFolder
from numba_darknet.training.history import MAP, TOP1, Metric, Record
from numba_darknet.training.job import Job, folder_of, run_job
from numba_darknet.training.observer import Observer
from numba_darknet.training.options import FLAGS, TrainingOptions, given_only
from numba_darknet.training.settings import parse_assignments
from numba_darknet.training.state_file import read_state
from numba_darknet.training.tasks.classifier import ClassifierTask
from numba_darknet.training.tasks.detector import DetectorTask
from numba_darknet.training.tasks.task import Request, Task, TaskMaker


@dataclass(frozen=True)
class TrainingResult:
    weights: Path  # the `_final` checkpoint
    iterations: int  # the number of the last iteration
    loss: float  # of the last iteration
    map: float | None  # the final weights' mAP@0.5, if the run validated
    top1: float | None = None  # in its place, for a classifier
    report: Path | None = None  # the page on the best weights, if a detector's run validated


def train(
    data: StrPath,
    cfg: StrPath,
    weights: StrPath | None = None,
    *,
    overrides: Mapping[str, object] | None = None,
    device: str | None = "auto",
    cpu: bool = False,
    gpu: bool = False,
    threads: int | None = None,
    precision: str = "fp32",
    workspace_mb: int | None = None,
    _observer: Observer | None = None,
    _make_task: TaskMaker | None = None,
    _owns_process: bool = False,
    **options: Unpack[TrainingOptions],
) -> TrainingResult:
    """Train from `weights` (a backbone, a checkpoint, or none) up to `max_batches`.

    The options are the flags of `nd train`. `set` takes texts like "momentum=0.95" or a mapping;
    `overrides` is the same under `Trainer`'s name for it. Ctrl-C, SIGTERM or a hang-up finishes
    the step, saves, and then raises KeyboardInterrupt.
    A loss that is not finite raises DarknetError.
    `seed` is 0 unless given, or with `resume` the run's own. `weights` may be the name of an
    official backbone or model, such as "yolov4-tiny.conv.29".
    """
    computing = device_options(device, cpu, gpu, threads, precision, workspace_mb)
    options = _checked(options)
    gpus, texts = (
        parse_gpus(options.get("gpus"), computing["device"]),
        _overrides(options, overrides),
    )
    if options.get("resume"):  # which reads no weights
        cfg = zoo.resolve_paths(cfg).cfg
    else:
        cfg, weights, _ = zoo.resolve_start(cfg, weights, texts)

    if len(gpus) > 1 and not is_launched():
        passed_on: dict[str, object] = {**options, **computing, "gpus": ",".join(map(str, gpus))}
        passed_on["set"] = [f"{key}={text}" for key, text in texts.items()]
        status = launching.run_to_the_end(
            launching.train_command(len(gpus), [data, cfg, weights], passed_on)
        )
        if _owns_process:  # the ranks have said all that there is to say
            sys.exit(status)
        launching.check_status(status)
        folder = folder_of(Path(data), Path(cfg), options)
        with without_warnings():
            metric = MAP if read_graph(cfg, texts).heads else TOP1
        return _result(folder, read_state(folder.state).progress.record, metric)

    ranks = world()
    job = Job(
        data=Path(data),
        cfg=Path(cfg),
        weights=None if weights is None else Path(weights),
        options=options,
        overrides=texts,
        computing=computing,
        gpus=gpus,
        make_task=_make_task or task_of,
        observer=_observer if _observer and ranks.leads else Observer(),
    )
    with ranks.as_one_job(), nullcontext() if ranks.leads else without_warnings():
        return _result(*run_job(job, ranks))


def _checked(options: Mapping[str, Any]) -> TrainingOptions:
    given = dict(options)
    for name, value in options.items():
        if name not in FLAGS:
            raise TypeError(f"train() got an unexpected keyword argument {name!r}")
        if FLAGS[name].kind is bool:
            given[name] = bool(value)
        elif (bounds := FLAGS[name].bounds) and value is not None:
            given[name] = whole_number(name, value, *bounds)
    if given.get("resume") and given.get("clear"):
        raise Place("--clear").error("it cannot be combined with --resume.", "Give only one.")
    given["map"] = any(map(given.get, ("map", "map_every", "patience")))
    return given_only(given)


def _overrides(options: TrainingOptions, others: Mapping[str, object] | None) -> dict[str, str]:
    changes = parse_assignments(others) | parse_assignments(options.get("set"))
    changes |= {name: value for name, value in options.items() if FLAGS[name].is_net_key}
    return {key: override_text(value) for key, value in changes.items()}


def task_of(data: Path, graph: Graph, request: Request) -> Task:
    if graph.heads:
        return DetectorTask(data, graph, request)
    require_classifier(graph)
    return ClassifierTask(data, graph, request)


def _result(folder: RunFolder, last: Record | None, metric: Metric) -> TrainingResult:
    assert last is not None
    scores = {metric: last.score}
    has_report = scores.get(MAP) is not None and folder.report.page.is_file()
    return TrainingResult(
        weights=folder.checkpoint("final"),
        iterations=last.iteration,
        loss=last.loss,
        map=scores.get(MAP),
        top1=scores.get(TOP1),
        report=folder.report.page if has_report else None,
    )

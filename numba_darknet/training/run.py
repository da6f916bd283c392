"""A whole training run, from its flags to its final weights: `nd train`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from numba_darknet.classifier import require_classifier
from numba_darknet.device_flags import device_options
from numba_darknet.errors import Place
from numba_darknet.formats.files import StrPath
from numba_darknet.graph.graph import Graph
from numba_darknet.model import read_graph
from numba_darknet.targets.base import Target
from numba_darknet.targets.choice import open_target
from numba_darknet.targets.cpu.machine import usable_cores
from numba_darknet.training.check import checked_graph
from numba_darknet.training.classifier_task import ClassifierTask
from numba_darknet.training.detector_task import DetectorTask
from numba_darknet.training.folder import RunFolder
from numba_darknet.training.history import MAP, TOP1, History
from numba_darknet.training.loop import Loop
from numba_darknet.training.observer import Observer
from numba_darknet.training.settings import Assignments, parse_assignments
from numba_darknet.training.task import Request, Task, TaskMaker
from numba_darknet.training.trainer import Trainer

_MOST_LOADER_THREADS = 8  # more would mostly wait for the GIL


@dataclass(frozen=True)
class TrainingResult:
    weights: Path  # the `_final` checkpoint
    iterations: int  # the number of the last iteration
    loss: float  # of the last iteration
    map: float | None  # the final weights' mAP@0.5, if the run validated
    top1: float | None = None  # in its place, for a classifier


def train(
    data: StrPath,
    cfg: StrPath,
    weights: StrPath | None = None,
    *,
    out: StrPath | None = None,
    seed: int = 0,
    clear: bool = False,
    map: bool = False,
    skip_unreadable: bool = False,
    max_batches: int | None = None,
    learning_rate: float | None = None,
    policy: str | None = None,
    burn_in: int | None = None,
    power: float | None = None,
    max_boxes: int | None = None,
    batch: int | None = None,
    subdivisions: int | None = None,
    set: Assignments | None = None,
    overrides: Mapping[str, object] | None = None,
    device: str | None = "auto",
    cpu: bool = False,
    gpu: bool = False,
    threads: int | None = None,
    precision: str = "fp32",
    workspace_mb: int | None = None,
    _observer: Observer | None = None,
    _make_task: TaskMaker | None = None,
) -> TrainingResult:
    """Train from `weights` (a backbone, a checkpoint, or none) up to `max_batches`.

    The options are the flags of `nd train`. `set` takes texts like "momentum=0.95" or a mapping;
    `overrides` is the same under `Trainer`'s name for it. Ctrl-C finishes the step, saves, and
    then raises KeyboardInterrupt. A loss that is not finite raises DarknetError.
    """
    observer = _observer or Observer()
    computing = device_options(device, cpu, gpu, threads, precision, workspace_mb)
    target = open_target(**computing, training=True)  # refuses a device before any picture is read
    cores = min(threads or usable_cores(), _MOST_LOADER_THREADS)
    start = None if weights is None else Path(weights)
    flags = {
        "max_batches": max_batches,
        "learning_rate": learning_rate,
        "policy": policy,
        "burn_in": burn_in,
        "power": power,
        "batch": batch,
        "subdivisions": subdivisions,
    }
    changes = parse_assignments(overrides) | parse_assignments(set)
    changes |= {key: value for key, value in flags.items() if value is not None}

    request = Request(seed, map, skip_unreadable, cores, observer)
    graph = checked_graph(Path(data), Path(cfg), start, changes, request)
    if max_boxes is not None:
        if not graph.heads:
            raise Place("--max-boxes").error(f"{cfg} is no detector.", "Leave it out.")
        changes |= {f"{head.index}.max": max_boxes for head in graph.heads}
        graph = read_graph(cfg, changes)
    task = (_make_task or task_of)(Path(data), graph, request)
    folder = RunFolder(Path(task.backup or "backup" if out is None else out), graph.path.stem)
    folder.refuse_unrelated_run(start)

    trainer = Trainer(cfg, start, seed=seed, overrides=changes, **computing)
    if clear:
        trainer._model.seen = 0
    _refuse_finished(graph, start, trainer.iteration)
    validate = _validator(task, target, folder) if map else None
    history = History(folder.metrics, folder.open(start, trainer.iteration), task.metric)
    task.save_beside_weights(folder.path)

    calendar = task.calendar
    with task.batches(trainer) as batches:
        observer.started(trainer.iteration, calendar.end, graph.net.rows_per_update, task.metric)
        Loop(trainer, batches, calendar, folder, history, observer, validate).run()
    last = history.records[-1]
    scores = {task.metric: last.score}
    return TrainingResult(
        folder.checkpoint("final"), last.iteration, last.loss, scores.get(MAP), scores.get(TOP1)
    )


def task_of(data: Path, graph: Graph, request: Request) -> Task:
    if graph.heads:
        return DetectorTask(data, graph, request)
    require_classifier(graph)
    return ClassifierTask(data, graph, request)


def _refuse_finished(graph: Graph, weights: Path | None, iteration: int) -> None:
    if weights is not None and iteration >= graph.net.max_batches:
        raise Place(weights).error(
            f"these weights are at iteration {iteration}, and max_batches={graph.net.max_batches}: "
            "nothing is left to train.",
            "Add --clear to count from 0 again, or go further with a higher --max-batches.",
        )


def _validator(task: Task, target: Target, folder: RunFolder) -> Callable[[], float]:
    task.network(target, None)  # a lack of memory shows now, and not hours into the run
    return lambda: task.score(task.network(target, folder.checkpoint("last")))

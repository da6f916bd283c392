"""A whole training run, from its flags to its final weights: `nd train`."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from numba_darknet import zoo
from numba_darknet.arguments import whole_number
from numba_darknet.classifier import require_classifier
from numba_darknet.device_flags import device_options
from numba_darknet.errors import Place, without_warnings
from numba_darknet.formats.cfg import override_text
from numba_darknet.formats.files import StrPath
from numba_darknet.graph.graph import Graph
from numba_darknet.model import read_graph
from numba_darknet.training import launching
from numba_darknet.training.classifier_task import ClassifierTask
from numba_darknet.training.detector_task import DetectorTask
from numba_darknet.training.folder import RunFolder
from numba_darknet.training.history import MAP, TOP1, Metric, Record
from numba_darknet.training.job import Job, folder_of, run_job
from numba_darknet.training.observer import Observer
from numba_darknet.training.placement import Gpus, parse_gpus
from numba_darknet.training.ranks import launched_size, world
from numba_darknet.training.settings import Assignments, parse_assignments
from numba_darknet.training.state_file import Recipe, read_state
from numba_darknet.training.task import Request, Task, TaskMaker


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
    seed: int | None = None,
    resume: bool = False,
    clear: bool = False,
    map: bool = False,
    map_every: int | None = None,
    patience: int | None = None,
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
    gpus: Gpus | None = None,
    threads: int | None = None,
    precision: str = "fp32",
    workspace_mb: int | None = None,
    _observer: Observer | None = None,
    _make_task: TaskMaker | None = None,
    _owns_process: bool = False,
) -> TrainingResult:
    """Train from `weights` (a backbone, a checkpoint, or none) up to `max_batches`.

    The options are the flags of `nd train`. `set` takes texts like "momentum=0.95" or a mapping;
    `overrides` is the same under `Trainer`'s name for it. Ctrl-C finishes the step, saves, and
    then raises KeyboardInterrupt. A loss that is not finite raises DarknetError.
    `seed` is 0 unless given, or with `resume` the run's own. `weights` may be the name of an
    official backbone or model, such as "yolov4-tiny.conv.29".
    """
    computing = device_options(device, cpu, gpu, threads, precision, workspace_mb)
    gpu_numbers = parse_gpus(gpus, computing["device"])
    if resume and clear:
        raise Place("--clear").error("it cannot be combined with --resume.", "Give only one.")
    seed = None if seed is None else whole_number("seed", seed, 0, 2**64 - 1)
    map_every = None if map_every is None else whole_number("map_every", map_every, 1)
    patience = None if patience is None else whole_number("patience", patience, 1)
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
    texts = {key: override_text(value) for key, value in changes.items()}
    if resume:  # which reads no weights
        cfg = zoo.resolve_paths(cfg).cfg
    else:
        cfg, weights, _ = zoo.resolve_start(cfg, weights, texts)

    if len(gpu_numbers) > 1 and not launched_size():
        passed_on: dict[str, object] = {
            "out": out,
            "seed": seed,
            "resume": resume,
            "clear": clear,
            "map": map,
        }
        passed_on |= {"map_every": map_every, "patience": patience, "max_boxes": max_boxes}
        passed_on |= {"skip_unreadable": skip_unreadable, **computing}
        passed_on["set"] = [f"{key}={text}" for key, text in texts.items()]
        passed_on["gpus"] = ",".join(str(number) for number in gpu_numbers)
        command = launching.train_command(len(gpu_numbers), [data, cfg, weights], passed_on)
        (launching.become if _owns_process else launching.run_to_the_end)(command)
        folder = folder_of(Path(data), Path(cfg), out)
        with without_warnings():
            metric = MAP if read_graph(cfg, texts).heads else TOP1
        return _result(folder, read_state(folder.state).progress.record, metric)

    validate = map or map_every is not None or patience is not None
    ranks = world()
    job = Job(
        data=Path(data),
        cfg=Path(cfg),
        weights=None if weights is None else Path(weights),
        out=out,
        recipe=Recipe(seed or 0, texts, validate, map_every, patience, cfg={}),
        seed_given=seed is not None,
        resume=resume,
        clear=clear,
        skip_unreadable=skip_unreadable,
        max_boxes=max_boxes,
        computing=computing,
        gpus=gpu_numbers,
        make_task=_make_task or task_of,
        observer=_observer if _observer and ranks.leads else Observer(),
    )
    with ranks.as_one_job(), nullcontext() if ranks.leads else without_warnings():
        return _result(*run_job(job, ranks))


def task_of(data: Path, graph: Graph, request: Request) -> Task:
    if graph.heads:
        return DetectorTask(data, graph, request)
    require_classifier(graph)
    return ClassifierTask(data, graph, request)


def _result(folder: RunFolder, last: Record | None, metric: Metric) -> TrainingResult:
    assert last is not None
    scores = {metric: last.score}
    return TrainingResult(
        folder.checkpoint("final"), last.iteration, last.loss, scores.get(MAP), scores.get(TOP1)
    )

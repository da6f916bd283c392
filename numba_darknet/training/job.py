"""Setting a run up on every rank: its input, its trainer and its folder, new or resumed."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from numba_darknet.device_flags import DeviceOptions
from numba_darknet.errors import DarknetError, Place, without_warnings
from numba_darknet.formats.datafile import read_data
from numba_darknet.formats.files import StrPath
from numba_darknet.graph.graph import Graph
from numba_darknet.model import read_graph
from numba_darknet.targets.choice import open_target
from numba_darknet.targets.cpu.machine import free_memory
from numba_darknet.training import placement, resuming
from numba_darknet.training.calendar import Calendar
from numba_darknet.training.check import checked_graph
from numba_darknet.training.checkpoints import Checkpoints
from numba_darknet.training.exchange import exchanging
from numba_darknet.training.folder import RunFolder
from numba_darknet.training.history import History, Metric, Record
from numba_darknet.training.loop import Loop
from numba_darknet.training.observer import Observer
from numba_darknet.training.progress import Progress
from numba_darknet.training.ranks import Ranks
from numba_darknet.training.scales import Scales
from numba_darknet.training.state_file import Recipe
from numba_darknet.training.stepper import Stepper
from numba_darknet.training.task import Request, Task, TaskMaker
from numba_darknet.training.trainer import Trainer

_MOST_LOADER_THREADS = 8  # more would mostly wait for the GIL


@dataclass(frozen=True, kw_only=True)
class Job:
    """The arguments of `train`."""

    data: Path
    cfg: Path
    weights: Path | None
    out: StrPath | None
    recipe: Recipe
    seed_given: bool
    resume: bool
    clear: bool
    skip_unreadable: bool
    max_boxes: int | None
    computing: DeviceOptions
    gpus: list[int]
    make_task: TaskMaker
    observer: Observer


def folder_of(data: Path, cfg: Path, out: StrPath | None) -> RunFolder:
    if out is None and data.is_file():
        with suppress(DarknetError), without_warnings():  # its faults are told with all others
            out = read_data(data).backup
    return RunFolder(Path("backup" if out is None else out), cfg.stem)


def run_job(job: Job, ranks: Ranks) -> tuple[RunFolder, Record | None, Metric]:
    """Only the leader needs to see the folder."""
    folder, state = folder_of(job.data, job.cfg, job.out), None
    if job.resume:
        state = ranks.by_leader(lambda: resuming.find_state(folder, job.weights))
        recipe = resuming.merged(state.recipe, job.recipe, job.seed_given)
        job = replace(job, weights=None, recipe=recipe)
    with ranks.together():
        job = replace(job, computing=placement.own_device(job.computing, job.gpus, ranks))
        target = open_target(**job.computing, training=True)  # before any picture is read
        task, recipe = _read_task(job, ranks)
        if ranks.leads and not job.resume:
            folder.refuse_unrelated_run(job.weights)
    with ranks.together():
        free, graph = free_memory(), task.graph
        trainer = _make_trainer(job, recipe, graph)
        placement.check_sharing(trainer, ranks)
        if state:
            resuming.take_up(state, trainer, recipe, Place(folder.state))
        # A lack of memory shows now, and not hours into the run.
        validator = task.network(target, trainer._model) if recipe.validate else None
        placement.check_host_memory(graph, trainer, validator, ranks, free)
    progress = state.progress if state else None
    del state, validator  # both are large
    placement.check_agreement(trainer, recipe, ranks)

    history = None
    with ranks.together():
        if ranks.leads:
            history, progress = _open_folder(folder, job.weights, trainer, task, progress)
    progress = ranks.broadcast(progress)
    assert progress is not None

    def validate() -> float:
        return task.score(task.network(target, trainer._current_model()))

    calendar = _calendar(task.calendar, recipe)
    with task.batches(trainer) as batches, exchanging(trainer, ranks) as exchange:
        job.observer.counted(calendar.epoch_rows)
        job.observer.started(
            trainer.iteration, calendar.end, graph.net.rows_per_update, task.metric
        )
        Loop(
            Stepper(trainer, ranks, exchange),
            batches,
            validate if recipe.validate else None,
            task.metric,
            calendar,
            progress,
            Checkpoints(folder, recipe),
            history,
            job.observer,
        ).run()
    return folder, progress.record, task.metric


def _read_task(job: Job, ranks: Ranks) -> tuple[Task, Recipe]:
    recipe, changes = job.recipe, job.recipe.overrides
    threads = min(job.computing["threads"] or ranks.cores(), _MOST_LOADER_THREADS)
    request = Request(
        recipe.seed, recipe.validate, job.skip_unreadable, threads, job.observer, ranks
    )
    graph = checked_graph(job.data, job.cfg, job.weights, changes, request)
    if job.max_boxes is not None:
        if not graph.heads:
            raise Place("--max-boxes").error(f"{job.cfg} is no detector.", "Leave it out.")
        changes = changes | {f"{head.index}.max": str(job.max_boxes) for head in graph.heads}
        graph = read_graph(job.cfg, changes)
    task = job.make_task(job.data, graph, request)
    cfg = resuming.cfg_entries(graph)
    return task, replace(recipe, overrides=changes, cfg=cfg, data=task.checksum)


def _make_trainer(job: Job, recipe: Recipe, graph: Graph) -> Trainer:
    trainer = Trainer(
        job.cfg,
        job.weights,
        seed=recipe.seed,
        overrides=recipe.overrides,
        _sizes=Scales(graph).graphs(),
        **job.computing,
    )
    if job.clear:
        trainer._model.seen = 0
    if job.weights is not None and trainer.iteration >= graph.net.max_batches:
        raise Place(job.weights).error(
            f"these weights are at iteration {trainer.iteration}, and "
            f"max_batches={graph.net.max_batches}: nothing is left to train.",
            "Add --clear to count from 0 again, or go further with a higher --max-batches.",
        )
    return trainer


def _open_folder(
    folder: RunFolder, weights: Path | None, trainer: Trainer, task: Task, resumed: Progress | None
) -> tuple[History, Progress]:
    if resumed is None:
        records = folder.open(weights, trainer.iteration)
        progress = Progress.after(records, trainer.iteration, task.metric)
    else:
        # The state has its own iteration's row, which is written only after it.
        progress, last = resumed, resumed.record
        records = folder.reopen(last.iteration if last else 0)
        records += [last] if last and not progress.owes_validation else []
    task.save_beside_weights(folder.path)
    return History(folder.metrics, records, task.metric), progress


def _calendar(usual: Calendar, recipe: Recipe) -> Calendar:
    every = recipe.map_every or usual.validate_every
    return replace(usual, validate_every=every, patience=recipe.patience)

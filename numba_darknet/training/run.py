"""Training a detector on the pictures of a .data file: `nd train`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from numba_darknet.data.augment import Augmenter
from numba_darknet.data.loader import Loader
from numba_darknet.device_flags import device_options
from numba_darknet.errors import Place
from numba_darknet.formats.datafile import DataFile, read_data
from numba_darknet.formats.files import StrPath
from numba_darknet.graph.graph import Graph
from numba_darknet.model import Model, read_graph
from numba_darknet.network import Network
from numba_darknet.targets.base import Target
from numba_darknet.targets.choice import open_target
from numba_darknet.targets.cpu.machine import usable_cores
from numba_darknet.training.folder import RunFolder
from numba_darknet.training.history import History
from numba_darknet.training.inputs import Inputs, read_inputs
from numba_darknet.training.loop import Calendar, Loop
from numba_darknet.training.observer import Observer
from numba_darknet.training.settings import (
    Assignments,
    BoxLimit,
    augmentation_of,
    parse_assignments,
    require_detector,
)
from numba_darknet.training.trainer import Trainer
from numba_darknet.validation import score

_MOST_LOADER_THREADS = 8  # more would mostly wait for the GIL


@dataclass(frozen=True)
class TrainingResult:
    weights: Path  # the `_final` checkpoint
    iterations: int  # the number of the last iteration
    loss: float  # of the last iteration
    map: float | None  # the final weights' mAP@0.5, if the run validated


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
) -> TrainingResult:
    """Train from `weights` (a backbone, a checkpoint, or none) up to `max_batches`.

    The options are the flags of `nd train`. `set` takes texts like "momentum=0.95" or a mapping;
    `overrides` is the same under `Trainer`'s name for it. Ctrl-C finishes the step, saves, and
    then raises KeyboardInterrupt. A loss that is not finite raises DarknetError.
    """
    observer = _observer or Observer()
    computing = device_options(device, cpu, gpu, threads, precision, workspace_mb)
    target = open_target(**computing)  # refuses a device before any picture is read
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

    data_file = read_data(data)
    graph = read_graph(cfg, changes)
    require_detector(graph)
    if max_boxes is not None:
        changes |= {f"{head.index}.max": max_boxes for head in graph.heads}
        graph = read_graph(cfg, changes)
    folder = RunFolder(_output_folder(data_file, out), graph.path.stem)
    inputs = read_inputs(
        data_file,
        graph,
        validate=map,
        skip_unreadable=skip_unreadable,
        threads=cores,
        observer=observer,
    )
    fullest = max(inputs.train, key=lambda sample: len(sample.boxes))
    box_limit = BoxLimit(graph, len(fullest.boxes), str(fullest.picture))
    folder.refuse_unrelated_run(start)

    trainer = Trainer(cfg, start, seed=seed, overrides=changes, **computing)
    if clear:
        trainer._model.seen = 0
    _refuse_finished(graph, start, trainer.iteration)
    validate = _validator(graph, target, inputs, folder) if map else None
    history = History(folder.metrics, folder.open(start, trainer.iteration))

    rows = graph.net.rows_per_update
    augmenter = Augmenter(inputs.train, inputs.pictures, augmentation_of(graph), graph.input, seed)
    calendar = Calendar.as_in_darknet(graph.net, data_file, len(inputs.train))
    with Loader(augmenter, rows, cores) as loader:
        observer.started(trainer.iteration, calendar.end, rows)
        Loop(trainer, loader, calendar, folder, history, box_limit, observer, validate).run()
    last = history.records[-1]
    return TrainingResult(folder.checkpoint("final"), last.iteration, last.loss, last.map)


def _output_folder(data: DataFile, out: StrPath | None) -> Path:
    return Path(out) if out is not None else data.backup or Path("backup")


def _refuse_finished(graph: Graph, weights: Path | None, iteration: int) -> None:
    if weights is not None and iteration >= graph.net.max_batches:
        raise Place(weights).error(
            f"these weights are at iteration {iteration}, and max_batches={graph.net.max_batches}: "
            "nothing is left to train.",
            "Add --clear to count from 0 again, or go further with a higher --max-batches.",
        )


def _validator(
    graph: Graph, target: Target, inputs: Inputs, folder: RunFolder
) -> Callable[[], float]:
    def network(weights: Path | None) -> Network:
        # Not through `load`, which would lose the overrides.
        model = Model(graph, weights, training=False)
        return Network(model, target, 1, graph.default_outputs, inputs.names)

    def validate() -> float:
        net = network(folder.checkpoint("last"))
        return score(net, inputs.valid, inputs.names, difficult=inputs.difficult).map

    network(None)  # a lack of memory shows now, and not hours into the run
    return validate

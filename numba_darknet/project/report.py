"""All that is wrong with a training's input, and what its data holds: `nd check`."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from numba_darknet.data.augment import Augmentation, Augmenter
from numba_darknet.errors import DarknetError, DarknetWarning, Place, collecting, each_fault
from numba_darknet.formats.dataset import Sample
from numba_darknet.formats.files import exists
from numba_darknet.formats.labels import label_path
from numba_darknet.formats.spelling import is_litter
from numba_darknet.formats.text import quote
from numba_darknet.graph.graph import Graph
from numba_darknet.model.model import Model
from numba_darknet.plots.sheet import TILE_SIDE, save_sheet
from numba_darknet.project.class_names import moved_class, names_in
from numba_darknet.project.source import only_pictures
from numba_darknet.training.check import Overrides, check_data, check_model
from numba_darknet.training.inputs import Inputs
from numba_darknet.training.settings import BoxLimit, augmentation_of
from numba_darknet.training.tasks.task import Request


@dataclass(frozen=True)
class ClassCount:
    class_id: int
    name: str
    train_boxes: int
    valid_boxes: int


@dataclass
class Report:
    faults: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    classes: list[ClassCount] = field(default_factory=list)
    train_pictures: int = 0
    valid_pictures: int = 0
    most_boxes: int = 0  # in one training picture
    sheet: str | None = None  # the file, if one was drawn


def check(
    data: Path,
    cfg: Path | None,
    weights: Path | None,
    overrides: Overrides,
    request: Request,
    sheet: Path | None,
) -> Report:
    report = Report()
    faults: list[DarknetError] = []
    with warnings.catch_warnings(record=True) as doubts:
        warnings.simplefilter("always", DarknetWarning)
        graph = check_model(cfg, weights, overrides, faults) if cfg else None
        if graph:
            graph.require_detector("nd train checks a classifier's input before it starts.")
            if not faults:
                _warn_of_model(graph, weights)
        inputs = check_data(data, cfg, graph, overrides, request, faults)
        if inputs and inputs.train:
            _count(inputs, graph, report)
            faults += _check_folders([*inputs.train, *inputs.valid], inputs.names)
            if not faults:
                warn_of_absent_classes(report.classes, Place(data))
            if sheet and not faults:
                with collecting(faults):
                    _save_sheet(sheet, inputs, graph, request.seed)
                    report.sheet = str(sheet)
    report.faults = list(dict.fromkeys(map(str, each_fault(faults))))
    ours = (str(doubt.message) for doubt in doubts if doubt.category is DarknetWarning)
    report.warnings = list(dict.fromkeys(ours))
    return report


def boxes_per_class(samples: Sequence[Sample], classes: int) -> list[int]:
    class_ids = np.concatenate([[], *(sample.boxes[:, 0] for sample in samples)])
    return list(np.bincount(class_ids.astype(int), minlength=classes).tolist())


def count_classes(
    names: Sequence[str], train: Sequence[Sample], valid: Sequence[Sample]
) -> list[ClassCount]:
    rows = zip(names, *(boxes_per_class(part, len(names)) for part in (train, valid)), strict=False)
    return [ClassCount(class_id, *row) for class_id, row in enumerate(rows)]


def _warn_of_model(graph: Graph, weights: Path | None) -> None:
    """What the trainer would say as it starts."""
    graph.net.check_trainable()
    if weights is not None:
        iteration = Model(graph, weights, training=True).seen // graph.net.rows_per_update
        if iteration >= graph.net.max_batches > 0:
            Place(weights).warn(
                f"these weights are at iteration {iteration}, and max_batches="
                f"{graph.net.max_batches}: nd train needs --clear to start from them."
            )


def _save_sheet(path: Path, inputs: Inputs, graph: Graph | None, seed: int) -> None:
    """The rows that a run with this seed starts with; without a cfg, pictures as they are."""
    shape = graph.input if graph else (3, TILE_SIDE, TILE_SIDE)
    options = augmentation_of(graph) if graph else Augmentation(letter_box=True)
    augmenter = Augmenter(inputs.train, inputs.pictures, options, shape, seed)
    save_sheet(path, augmenter, shape, graph.net.rows_per_update if graph else 1, inputs.names)


def _count(inputs: Inputs, graph: Graph | None, report: Report) -> None:
    valid = [] if inputs.valid is inputs.train else inputs.valid
    fullest = max(inputs.train, key=lambda sample: len(sample.boxes))
    report.classes = count_classes(inputs.names, inputs.train, valid)
    report.train_pictures, report.valid_pictures = len(inputs.train), len(valid)
    report.most_boxes = len(fullest.boxes)
    if graph:
        BoxLimit(graph, report.most_boxes, str(fullest.picture))  # warns if max is too low


def _check_folders(samples: Sequence[Sample], names: Sequence[str]) -> list[DarknetError]:
    """What else lies where the listed pictures and their labels do."""
    listed = {sample.picture.absolute() for sample in samples}
    folders = {picture.parent: picture for picture in sorted(listed)}
    faults = []
    for folder in dict.fromkeys(label_path(picture).parent for picture in folders.values()):
        with suppress(DarknetError):  # most folders have no such file
            if move := moved_class(names_in(own := folder / "classes.txt"), names):
                cause = f"the labels here were made with {quote(move[0])} as class {move[1]}"
                fix = "Put the .names file in this order, or let nd new renumber the labels."
                faults.append(Place(own).error(f"{cause}, but its number is now {move[2]}.", fix))
    beside = (path for folder in folders for path in sorted(folder.glob("*")) if path not in listed)
    pictures = only_pictures(path for path in beside if not is_litter(path.name))
    if others := [picture for picture in pictures if exists(label_path(picture))]:
        Place(others[0]).warn(
            f"{len(others):,} labelled pictures, such as this one, are on no list."
        )
    return faults


def warn_of_absent_classes(classes: list[ClassCount], place: Place) -> None:
    if unlearnt := [row.name for row in classes if not row.train_boxes]:
        place.warn(f"no training box has the class {_some(unlearnt)}, which cannot be learnt.")
    unscored = [row.name for row in classes if not row.valid_boxes]
    if 0 < len(unscored) < len(classes):
        place.warn(f"no validation box has the class {_some(unscored)}, which counts as 0 in mAP.")


def _some(names: list[str]) -> str:
    return quote(names[0]) + (f" (and {len(names) - 1:,} more)" if len(names) > 1 else "")

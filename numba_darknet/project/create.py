"""Making a project: `nd new`. All is read and checked before the first file is written."""

import os
from dataclasses import dataclass
from pathlib import Path

from numba_darknet import zoo
from numba_darknet.demo.stock import stock_cfg
from numba_darknet.errors import DarknetError, Place, warn, without_warnings
from numba_darknet.formats.cfg import read_cfg
from numba_darknet.formats.files import exists
from numba_darknet.formats.names import read_names
from numba_darknet.graph.graph import Graph
from numba_darknet.model import Model, read_graph
from numba_darknet.project.files import ProjectFiles
from numba_darknet.project.fitting import fitted_cfg
from numba_darknet.project.importers import import_pictures
from numba_darknet.project.recipe import Recipe, choose_recipe
from numba_darknet.project.split import Split, split_pictures
from numba_darknet.project.start import start_model
from numba_darknet.training.check import check_model
from numba_darknet.training.inputs import training_faults
from numba_darknet.zoo.catalogue import MODELS
from numba_darknet.zoo.lookup import find, suggestion


@dataclass(frozen=True)
class Project:
    files: ProjectFiles
    format: str
    names: list[str]
    split: Split
    recipe: Recipe


def create_project(
    folder: Path,
    model: str,
    weights: Path | None,
    *,
    out: Path | None,
    format: str | None,
    names: Path | None,
    valid_share: float | None,
    size: tuple[int, int] | None,
    epochs: int | None,
    seed: int,
    skip_unreadable: bool,
    overwrite: bool,
) -> Project:
    _require_same_network(model, weights)
    cfg = _cfg_of(model)
    with without_warnings():  # what still applies to the fitted cfg is told when that is read
        graph = read_graph(cfg, size=size, lenient=True)
        _require_fittable(graph, size)
        start = zoo.resolve_paths(cfg, weights).weights
        trained = None if start is None else Model(graph, start, training=True, seed=seed)
    given = Path(os.path.abspath(folder))  # noqa: PTH100 (drops "..", and keeps links)
    files = ProjectFiles.place(given if given.is_dir() else given.parent, cfg.stem, out)
    files.refuse_earlier(overwrite)

    format, source, collection = import_pictures(
        given, format, read_names(names) if names else None, skip_unreadable
    )
    split = split_pictures(collection.pictures, source, valid_share, seed)
    recipe = choose_recipe(graph, split.train, size, epochs, seed)
    with without_warnings():
        text = fitted_cfg(read_cfg(cfg), len(collection.names), recipe)

    files.write(collection.names, split, text)
    faults: list[DarknetError] = []
    fitted = check_model(files.cfg, None, {}, faults)
    for fault in [*faults, *(training_faults(fitted) if fitted else [])]:
        warn(f"{fault} Until then, nd train refuses this cfg.")
    if trained and fitted:
        start_model(fitted, trained, seed).save(files.start)
    return Project(files, format, collection.names, split, recipe)


def _cfg_of(model: str) -> Path:
    stock = {path.stem: path for path in stock_cfg("yolo").parent.glob("*.cfg")}
    if (exists(Path(model)) and not Path(model).is_dir()) or os.sep in model:
        return Path(model)
    if (name := model.removesuffix(".cfg")) in stock:
        return stock[name]
    if model not in MODELS:
        detectors = ", ".join(sorted(m.name for m in MODELS.values() if m.kind == "detector"))
        raise Place(f"--model {model}").error(
            "this is neither a file nor a stock model.",
            f"Give a .cfg file, or one of {detectors}. {suggestion(model)}",
        )
    return Path(zoo.resolve_paths(model).cfg)


def _require_same_network(model: str, weights: Path | None) -> None:
    """Told before official weights are fetched in vain."""
    entry = find(weights)
    if entry and model in MODELS and not zoo.is_file(model) and MODELS[model].cfg != entry.cfg:
        raise Place(f"--weights {entry.name}").error(
            f"these weights are not for {model}.", f"Give --model {entry.network}."
        )


def _require_fittable(graph: Graph, size: tuple[int, int] | None) -> None:
    if not graph.heads:
        raise Place(graph.path).error(
            "this network has no detection head, such as [yolo] or [region].",
            "Give a detector's cfg. A classifier trains straight from its folder, with nd train.",
        )
    for head in graph.heads:
        for key in {"tree", "map"} & head.section.entries.keys():
            cause = f"{key} ties this head to the classes of another data set."
            raise head.place(key).error(cause, "Remove the line, or choose another model.")

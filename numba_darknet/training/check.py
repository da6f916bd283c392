"""The check of a run's input, for `nd check` and `nd train`: no fault hides another."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from numba_darknet.errors import DarknetError, collecting, raise_all, without_warnings
from numba_darknet.formats import limits
from numba_darknet.formats.cfg import read_cfg
from numba_darknet.formats.datafile import DataFile, read_data
from numba_darknet.formats.names import read_names
from numba_darknet.graph.graph import Graph
from numba_darknet.model.model import Model, read_graph
from numba_darknet.training.inputs import Inputs, Needs, collect_inputs, training_faults
from numba_darknet.training.tasks.task import Request

Overrides = Mapping[str, object]


def checked_graph(
    data: Path, cfg: Path, weights: Path | None, overrides: Overrides, request: Request
) -> Graph:
    """If the cfg or the weights are at fault, the error also tells of a detector's data.

    Otherwise the data is left to the task, which checks it as it reads it.
    """
    faults: list[DarknetError] = []
    graph = check_model(cfg, weights, overrides, faults)
    if faults and (graph.heads if graph else _classes_of_cfg(cfg, overrides)):
        check_data(data, cfg, graph, overrides, request, faults)
    raise_all(faults)
    assert graph is not None
    return graph


def check_model(
    cfg: Path, weights: Path | None, overrides: Overrides, faults: list[DarknetError]
) -> Graph | None:
    """The graph, if its shapes are known. With `faults`, it is not fit to run."""
    try:
        graph = read_graph(cfg, overrides)
    except DarknetError as error:
        faults.append(error)
        try:
            with without_warnings():
                graph = read_graph(cfg, overrides, lenient=True)
        except DarknetError:
            return None
    if weights is not None:
        with collecting(faults), without_warnings():
            Model(graph, weights, training=True)
    for section in graph.net, *(node.layer for node in graph.nodes):
        with collecting(faults), without_warnings():
            section.check_trainable()
    return graph


def check_data(
    data: Path,
    cfg: Path | None,
    graph: Graph | None,
    overrides: Overrides,
    request: Request,
    faults: list[DarknetError],
) -> Inputs | None:
    """A detector's data, as far as it can be read. No decoded picture is kept."""
    if graph:
        faults += training_faults(graph, request.ranks)
    with collecting(faults):
        data_file = read_data(data)
        if graph:
            needs = Needs(graph.path, graph.classes, graph.input.c)
        elif cfg and (classes := _classes_of_cfg(cfg, overrides)):
            needs = Needs(cfg, classes, 3)
        else:
            needs = Needs(data, classes_of_data(data_file), 3)
        return collect_inputs(data_file, needs, request, faults, keep_pictures=False)
    return None


def _classes_of_cfg(cfg: Path, overrides: Overrides) -> int | None:
    """What the last head says, in a cfg of which no graph can be built."""
    with suppress(DarknetError), without_warnings():
        for section in reversed(read_cfg(cfg, overrides).layers):
            if "classes" in section.entries:
                classes = section.entries["classes"].integer()
                return classes if 0 < classes <= limits.NAMES.value else None
    return None


def classes_of_data(data: DataFile) -> int:
    if data.classes is not None:
        limits.NAMES.check(data.classes, data.place("classes"))
        return data.classes
    if data.names is None:
        fix = "Add a line like classes = 3, or give the cfg too."
        raise data.place("classes").error("neither classes nor names is set.", fix)
    with without_warnings():
        return len(read_names(data.require("names")))

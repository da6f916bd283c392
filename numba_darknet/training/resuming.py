"""`--resume`: finding a run's state, and taking up its settings and its numbers."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from numba_darknet.errors import Place
from numba_darknet.formats.files import exists
from numba_darknet.formats.weights import rows_seen
from numba_darknet.graph.graph import Graph
from numba_darknet.training.engine import Engine
from numba_darknet.training.folder import RunFolder
from numba_darknet.training.snapshot import restore_snapshot
from numba_darknet.training.state_file import Recipe, State, read_state

_CHANGES_SHOWN = 6


def find_state(folder: RunFolder, weights: Path | None) -> State:
    """`weights` are not loaded: a command may be repeated as it was, with --resume added."""
    last = folder.checkpoint("last")
    if not exists(folder.state):
        fix = "Give the run's folder as --out, or leave out --resume to start a new run."
        if exists(last):
            fix = f"Leave out --resume and give {last} as the weights; momentum then starts anew."
        raise Place(folder.state).error("no such file, so there is no run to resume.", fix)
    state = read_state(folder.state)
    others = (path for path in folder.checkpoints() if path != last)
    if weights is not None and exists(weights) and any(map(weights.samefile, others)):
        iteration = (rows_seen(weights) or 0) // max(state.rows_per_update, 1)
        if rows_seen(weights) != state.seen and iteration != state.progress.first_iteration:
            raise Place(weights).error(
                "--resume would go on from the run's latest state, not from these weights.",
                "To start from these weights, leave out --resume. Otherwise leave out the weights.",
            )
    return state


def merged(earlier: Recipe, given: Recipe) -> Recipe:
    """The earlier run's flags, but for those that are given again."""
    kept = {key: text for key, text in earlier.overrides.items() if key not in given.overrides}
    return replace(given, options=earlier.options | given.options, overrides=kept | given.overrides)


def cfg_entries(graph: Graph) -> dict[str, str]:
    """Under the names that `--set` has for them."""
    sections = {"": graph.net} | {f"{node.index}.": node.layer for node in graph.nodes}
    return {
        prefix + key: entry.text
        for prefix, options in sections.items()
        for key, entry in options.section.entries.items()
    }


def take_up(state: State, engine: Engine, recipe: Recipe, place: Place) -> bool:
    """Returns whether the run goes on with other settings or data than it had."""
    net = engine.net
    if state.rows_per_update != net.rows_per_update:
        raise place.error(
            f"the run's batch was {state.rows_per_update} rows, and is now {net.rows_per_update}.",
            "Keep the batch. Or leave out --resume, and give the _last weights to start from.",
        )
    restore_snapshot(engine, state.arrays, place)
    engine.model.seen = state.seen
    if engine.iteration > net.max_batches:
        raise place.error(
            f"the run is at iteration {engine.iteration}, beyond max_batches={net.max_batches}.",
            "Give a higher --max-batches.",
        )
    changes = _changes(state.recipe.cfg, recipe.cfg)
    changes += _changes(state.recipe.options, recipe.options)
    changes += ["the training data"] if state.recipe.data != recipe.data else []
    if changes:
        more = ", ..." if len(changes) > _CHANGES_SHOWN else "."
        place.warn(f"the run goes on with changes: {', '.join(changes[:_CHANGES_SHOWN])}{more}")
    return bool(changes)


def _changes(before: Mapping[str, object], now: Mapping[str, object]) -> list[str]:
    return [
        f"{key} from {before.get(key, 'its default')} to {now.get(key, 'its default')}"
        for key in {**before, **now}
        if before.get(key) != now.get(key)
    ]

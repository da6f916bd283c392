"""Where each rank computes, and whether the run fits its ranks and their machines."""

import math
import re
import zlib

from numba_darknet.errors import DarknetError, Place
from numba_darknet.graph.graph import Graph
from numba_darknet.inference.network import Network
from numba_darknet.plan.fitting import size_text
from numba_darknet.targets.cuda.discovery import Unusable, has_extra, started_driver
from numba_darknet.targets.device_flags import DeviceOptions
from numba_darknet.training.distributed.ranks import Ranks
from numba_darknet.training.engine import Engine, open_for_training
from numba_darknet.training.options import Gpus
from numba_darknet.training.scales import Scales
from numba_darknet.training.state_file import Recipe


def parse_gpus(gpus: Gpus | None, device: str) -> list[int]:
    if gpus is None:
        return []
    place, text = (
        Place("--gpus"),
        ",".join(map(str, gpus)) if isinstance(gpus, list | tuple) else gpus,
    )
    if not re.fullmatch(r"[0-9]{1,9}(,[0-9]{1,9})*", str(text)):
        raise place.error(f"{gpus!r} is not a list of GPUs.", "Give their numbers, like 0,1.")
    numbers = [int(word) for word in str(text).split(",")]
    if len(set(numbers)) < len(numbers):
        raise place.error(f"{text} names a GPU twice.", "Name each GPU once.")
    if device not in ("auto", "cuda"):
        raise place.error(f"the device {device} is asked for too.", "Give only one of the two.")
    return numbers


def own_device(computing: DeviceOptions, gpus: list[int], ranks: Ranks) -> DeviceOptions:
    """The ranks of a machine take its GPUs in turn, or share out its cores."""
    own = computing.copy()
    if gpus:
        if len(gpus) != ranks.local_size:
            cause = f"it names {len(gpus)} GPUs, but this machine has {ranks.local_size} ranks."
            raise Place("--gpus").error(cause, "Name one GPU for each, or leave it out.")
        own["device"] = f"cuda:{gpus[ranks.local_rank]}"
    elif ranks.size > 1 and own["device"] in ("auto", "cuda") and (count := _gpu_count()):
        own["device"] = f"cuda:{ranks.local_rank % count}"
        if computing["device"] == "auto":
            try:
                open_for_training(**own)
            except DarknetError as error:
                if not isinstance(reason := error.__context__, Unusable):
                    raise
                Place("device").warn(f"running on the CPU, because {reason}")
                own["device"] = "cpu"
    if ranks.size > 1 and own["threads"] is None:
        own["threads"] = ranks.cores()
    return own


def _gpu_count() -> int:
    try:
        return started_driver().get("cuDeviceGetCount") if has_extra() else 0
    except Unusable:  # opening the target tells why
        return 0


def check_sharing(engine: Engine, ranks: Ranks) -> None:
    net = engine.net
    if net.subdivisions < ranks.size:
        raise net.error(
            "subdivisions",
            f"has subdivisions={net.subdivisions}, which {ranks.size} ranks cannot share.",
            f"Give each rank at least one: --subdivisions {ranks.size}, or use fewer ranks.",
        )
    if ranks.size > 1 and engine.plan.states:
        layer = engine.graph.nodes[min(engine.plan.states)[0]].layer
        cause = "carries its state from one subdivision to the next, so ranks cannot share them."
        raise layer.error("", cause, "Train it in one process.")


def check_agreement(engine: Engine, recipe: Recipe, ranks: Ranks) -> None:
    """Each rank has read its own files, which on another machine may be other ones."""
    if ranks.size == 1:
        return
    model = engine.current_model()
    facts = {
        "cfg or flags": (recipe.cfg, recipe.options),
        "training data": recipe.data,
        "weights": (model.seen, zlib.crc32(model.values.data)),
        "kind of device": engine.target.name,
    }
    first, *others = ranks.gather(facts)
    for rank, theirs in enumerate(others, 1):
        if differing := [name for name in first if first[name] != theirs[name]]:
            cause = f"rank {rank} differs from rank 0 in its {' and '.join(differing)}."
            raise ranks.unanimous(Place("mpiexec").error(cause, "Give all machines the same."))


def check_host_memory(
    graph: Graph, engine: Engine, validator: Network | None, ranks: Ranks, free: float
) -> None:
    """The host lends memory that it does not have, so parts that each fit may not fit together.

    `free` was measured before any of them was made.
    """
    rows = len(ranks.share(graph.net.subdivisions)) * graph.net.rows
    blocks = len(engine.plan.optimiser.blocks)
    parts = {
        "two batches": 2 * 4 * rows * math.prod(Scales(graph).largest),
        "saving": blocks * engine.model.values.nbytes,
    }
    if engine.target.name != "cuda":
        parts["training"] = engine.memory.bytes
        parts |= {"validation": validator.engine.memory.bytes} if validator else {}
    if (needed := ranks.local_size * sum(parts.values())) > free:
        listed = ", ".join(f"{name} {size_text(size)}" for name, size in parts.items())
        each = f", on each of {ranks.local_size} ranks" if ranks.local_size > 1 else ""
        raise graph.net.place("subdivisions").error(
            f"the run needs {size_text(needed)} ({listed}{each}), but {size_text(free)} is free.",
            f"Raise subdivisions: each mini-batch now has {graph.net.rows} rows.",
        )

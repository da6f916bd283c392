"""`check_layer`: a backward pass against finite differences, and the CPU against `cuda-sim`."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from numba_darknet.errors import Place
from numba_darknet.extend.harness import INPUT_KEY, Array, Harness, surrounded
from numba_darknet.formats.cfg import sections_in
from numba_darknet.graph.graph import Graph
from numba_darknet.model.model import Model
from numba_darknet.plan.emission import ParamKey
from numba_darknet.system.forking import no_fork
from numba_darknet.targets.choice import open_target

# No target's vectors divide these channels, so a kernel that mistakes the padding is found out.
DEFAULT_SHAPE = 2, 11, 6, 4
# Long steps drown less in float32's rounding. Short ones step over fewer corners, such as ReLU's.
STEPS = 2.0**-5, 2.0**-8, 2.0**-11
MOST_VALUES = 1000  # of one array, which are moved one at a time
SLOPE_TOLERANCE, ROUNDING_TOLERANCE = 1e-2, 1e-3
# A value near zero is allowed the error of one that is this share of the array's typical size.
FLOOR = 0.2


class Subject(NamedTuple):
    """What is being checked, as the errors name it."""

    graph: Graph
    place: Place

    def name(self, key: ParamKey) -> str:
        if key == INPUT_KEY:
            return "the input's delta"
        return f"the gradient of {key[1]} in [{self.graph.nodes[key[0]].layer.section.kind}]"

    def require_close(self, found: Array, wanted: Array, cause: str, fix: str) -> None:
        if (wrong := ~_close(found, wanted, ROUNDING_TOLERANCE, _typical(wanted))).any():
            at = tuple(np.argwhere(wrong)[0].tolist())
            detail = f"{wrong.sum()} of {wrong.size} values differ"
            example = f"at {list(at)}, {found[at]:.5g} against {wanted[at]:.5g}"
            raise self.place.error(f"{cause}: {detail}; {example}.", fix)


@no_fork
def check_layer(sections: str, x: ArrayLike | None = None) -> None:
    """Raises `DarknetError` unless the layer's passes agree with each other, and on both targets.

    `sections` is cfg text, such as "[prelu]\\nslope=0.1". In it, layer 0 is the input. `x` is that
    input, as (N, C, H, W); by default it is random, with 11 channels.
    """
    random = np.random.default_rng(0)
    x = np.asarray(random.normal(0, 2, DEFAULT_SHAPE) if x is None else x, np.float32)
    if x.ndim != 4 or not x.size or not np.isfinite(x).all():
        raise Place("x").error(
            "it is no batch of finite numbers.", "Give an array of (N, C, H, W)."
        )
    parsed = sections_in(sections, "check_layer")
    graph = surrounded(parsed, x.shape)
    layers = [node.layer for node in graph.nodes[1:-1]]
    for layer in layers:
        if layer.HAS_LOSS:
            raise layer.error("", "has a loss of its own.", "Check the layers before it.")
    places = (layer.plugin.place for layer in layers if layer.plugin)
    subject = Subject(graph, next(places, parsed[0].place))
    values = _start_values(graph, x, random)
    keys = [(node.index, p.name) for node in graph.nodes for p in node.params if p.learns]

    # The simulator goes first, since it reports a stray address that would crash the CPU.
    simulated = _simulated(subject, values)
    cpu = open_target("cpu", 1, "fp32", None)
    harness = Harness(graph, cpu)
    y, gradients = harness.output(values), harness.gradients(values)
    if not np.isfinite(y).all():
        fix = "If the layer is not meant for every number, give check_layer an x that suits it."
        raise subject.place.error("the output holds NaN or infinity.", fix)
    results = [y, harness.inference_output(values), *(gradients[key] for key in keys)]
    names = "the output", "the output at inference", *map(subject.name, keys)
    for name, ours, theirs in zip(names, results, simulated.results(keys), strict=True):
        fix = "Look for a kernel that reads past the last channel, or what nothing has written."
        subject.require_close(theirs, ours, f"{name} on cuda-sim is not that on the CPU", fix)

    for key in keys:
        _check_slopes(subject, harness, values, key, gradients[key], random)

    twice = harness.gradients(values, mini_batches=2)
    for key in keys[1:]:
        cause = f"{subject.name(key)} does not add up over two mini-batches"
        subject.require_close(twice[key], 2 * gradients[key], cause, "Add to a gradient, with +=.")
    shared = Harness(surrounded(parsed, x.shape, shared=True), cpu).gradients(values)[INPUT_KEY]
    other = harness.model.arrays_in(values)[len(graph.nodes) - 1, "other delta"]
    cause = "the input's delta is wrong when another layer reads the same input"
    fix = "Write each of its values exactly once, with deposit()."
    subject.require_close(shared, gradients[INPUT_KEY] + other, cause, fix)


class Simulated(NamedTuple):
    outputs: list[Array]
    gradients: dict[ParamKey, Array]

    def results(self, keys: list[ParamKey]) -> list[Array]:
        return [*self.outputs, *(self.gradients[key] for key in keys)]


def _simulated(subject: Subject, values: Array) -> Simulated:
    from numba_darknet.targets.cuda_sim.simulator import KernelFault

    try:
        harness = Harness(subject.graph, open_target("cuda-sim", 1, "fp32", None))
        outputs = [harness.output(values), harness.inference_output(values)]
        return Simulated(outputs, harness.gradients(values))
    except KernelFault as fault:
        raise subject.place.error(
            f"on cuda-sim, {fault}",
            "A call of a kernel must stay inside its tensors, and write only its own pixel and "
            "channels. An array that c indexes must start at a multiple of e.granule.",
        ) from None


def _start_values(graph: Graph, x: Array, random: np.random.Generator) -> Array:
    """Parameters are moved off their first values, since a 0 or a 1 hides a missing factor."""
    model, last = Model(graph, None, training=False), len(graph.nodes) - 1
    for node in graph.nodes:
        for param in node.params:
            if param.learns or node.index == last:
                noise = random.uniform(0.25, 1, param.shape) * random.choice([-1, 1], param.shape)
                model.arrays[node.index, param.name] += noise * (0.1 if param.learns else 1)
    model.arrays[INPUT_KEY][...] = x
    return model.values


def _check_slopes(
    subject: Subject,
    harness: Harness,
    values: Array,
    key: ParamKey,
    gradient: Array,
    random: np.random.Generator,
) -> None:
    found, typical = gradient.ravel(), _typical(gradient)
    chosen = np.sort(random.permutation(found.size)[:MOST_VALUES])
    wrong = []
    for index in chosen:
        estimates = []
        for estimate in _slopes(harness, values, harness.model.offsets[key] + index):
            if _close(found[index], estimate, SLOPE_TOLERANCE, typical):
                break
            estimates.append(estimate)
        else:
            wrong.append((index, estimates[1]))
    if wrong:
        index, wanted = max(wrong, key=lambda pair: abs(found[pair[0]] - pair[1]))
        at = [int(i) for i in np.unravel_index(index, gradient.shape)]
        raise subject.place.error(
            f"{subject.name(key)} does not match the forward pass, in {len(wrong)} of "
            f"{len(chosen)} values. At {at} the backward pass gives {found[index]:.5g}, and finite "
            f"differences give {wanted:.5g}.",
            "Mend the backward pass, or the activation's slope.",
        )


def _slopes(harness: Harness, values: Array, index: int) -> Iterator[float]:
    """Estimates of how fast sum(delta * output) grows with one value: central, then one-sided."""
    delta = harness.model.arrays_in(values)[len(harness.model.graph.nodes) - 1, "delta"]
    start = values[index]
    sides = [(-step, step) for step in STEPS] + [(0, STEPS[-1]), (-STEPS[-1], 0)]
    for pair in sides:
        ends, outputs = [start + np.float32(side * max(1, abs(start) / 4)) for side in pair], []
        for values[index] in ends:
            outputs.append(harness.output(values).astype(float))
        values[index] = start
        yield float(np.sum(delta * (outputs[1] - outputs[0])) / (ends[1] - ends[0]))


def _typical(array: Array) -> float:
    finite = array[np.isfinite(array)].astype(float)
    return float(np.sqrt(np.mean(finite * finite))) if finite.size else 0.0


def _close(found: ArrayLike, wanted: ArrayLike, tolerance: float, typical: float) -> np.ndarray:
    return np.isclose(found, wanted, rtol=tolerance, atol=tolerance * FLOOR * typical + 1e-7)

"""Runs a few sections on their own, forward and backward, with every value open to the host.

Two layers stand around them. The first makes its parameter the input, so that the input's delta
comes out as a gradient. The last hands out the output, and starts the backward pass.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from numba_darknet.errors import Place
from numba_darknet.formats.cfg import Cfg, Entry, Section
from numba_darknet.graph.emitter import Emitter
from numba_darknet.graph.graph import Graph, build_graph
from numba_darknet.graph.layer import Layer, Param, Shape
from numba_darknet.kernels.copies import Transposition, copy, export, from_planes
from numba_darknet.kernels.language import Floats
from numba_darknet.kernels.passes import Elementwise
from numba_darknet.kernels.tensor import Tensor
from numba_darknet.layers import REGISTRY
from numba_darknet.model.model import Model
from numba_darknet.plan.emission import ParamKey
from numba_darknet.plan.inference import plan_inference
from numba_darknet.plan.memory import Memory
from numba_darknet.plan.states import clear_states
from numba_darknet.plan.training import plan_training
from numba_darknet.targets.base import Target

Array = NDArray[np.float32]
INPUT_KEY: ParamKey = 0, "x"


@dataclass(frozen=True, kw_only=True)
class _First(Layer):
    rows: int

    def params(self, *inputs: Shape) -> list[Param]:
        return [Param("x", (self.rows, *inputs[0]))]

    def emit_forward(self, e: Emitter) -> None:
        e.run(_importing(e.param("x"), e.output))

    def emit_backward(self, e: Emitter) -> None:
        e.run(export(e.delta, e.gradient("x")))


@dataclass(frozen=True, kw_only=True)
class _Last(Layer):
    """With `shared`, it also gives the input a delta first, as a [shortcut] further on would."""

    rows: int
    shared: bool

    HAS_LOSS = True

    def sources(self) -> tuple[int, ...]:
        return self.index - 1, 0

    def params(self, *inputs: Shape) -> list[Param]:
        shapes = {"y": inputs[0], "delta": inputs[0], "other delta": inputs[1]}
        return [Param(name, (self.rows, *shape), learns=False) for name, shape in shapes.items()]

    def emit_forward(self, e: Emitter) -> None:
        e.run(export(e.inputs[0], e.param("y")))

    def emit_loss(self, e: Emitter) -> None:
        e.own_delta()
        e.run(_importing(e.param("delta"), e.delta))

    def emit_backward(self, e: Emitter) -> None:
        if self.shared and (delta := e.input_delta(1)) is not None:
            other = e.tensor("other delta", delta)
            e.run(_importing(e.param("other delta"), other))
            e.run(copy(other, delta))
        if (delta := e.input_delta(0)) is not None:
            e.run(copy(e.delta, delta))


def _importing(planes: Floats, tensor: Tensor) -> Elementwise:
    return Elementwise(from_planes, Transposition(tensor, planes), tensor.extent)


def surrounded(sections: list[Section], shape: tuple[int, ...], shared: bool = False) -> Graph:
    """The graph of the sections on an input of (N, C, H, W), between the two outer layers."""
    place = Place("check_layer")

    def section(kind: str, **keys: int) -> Section:
        return Section(kind, place, {k: Entry(k, str(int(v)), place) for k, v in keys.items()})

    n, c, h, w = shape
    first, last = section("the input", rows=n), section("the output", rows=n, shared=shared)
    net = section("net", batch=n, channels=c, height=h, width=w)
    cfg = Cfg(Path("check_layer"), net, [first, *sections, last])
    return build_graph(cfg, {**REGISTRY, first.kind: _First, last.kind: _Last})


class Harness:
    """Each run starts from `values`, which is laid out like `model.values`."""

    def __init__(self, graph: Graph, target: Target) -> None:
        self.model, self._target = Model(graph, None, training=False), target
        self._plan = plan = plan_training(graph, self.model.values, self.model.offsets, target)
        self._memory = memory = Memory(target, plan.demands)
        self._gradients = plan.optimiser.blocks["gradients"]
        self._prepare, self._step = memory.program(plan.prepare), memory.program(plan.mini_batch)
        self._forward = memory.program(plan.mini_batch[: plan.forward_length])
        self._output_key = len(graph.nodes) - 1, "y"

    def output(self, values: Array) -> Array:
        self._start(values)
        self._forward.run()
        y = np.empty_like(self.model.arrays[self._output_key])
        self._memory.read(self._plan.values + self.model.offsets[self._output_key], y)
        return y

    def gradients(self, values: Array, mini_batches: int = 1) -> dict[ParamKey, Array]:
        self._memory.write(self._gradients, block := np.zeros_like(values))
        for _ in range(mini_batches):
            self._start(values)
            self._step.run()
        self._memory.read(self._gradients, block)
        return self.model.arrays_in(block)

    def inference_output(self, values: Array) -> Array:
        graph, last = self.model.graph, len(self.model.graph.nodes) - 2
        plan = plan_inference(
            graph, self.model.arrays_in(values), self._target, graph.net.rows, [last]
        )
        memory = Memory(self._target, plan.demands)
        memory.program(plan.forward).run()
        memory.read(plan.outputs[last], y := np.empty_like(self.model.arrays[self._output_key]))
        return y

    def _start(self, values: Array) -> None:
        self._memory.write(self._plan.values, values)
        clear_states(self._memory, self._plan.states.values())
        self._prepare.run()

"""The update: momentum or Adam over the flat block, with a rule for each row of it."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from numba_darknet.graph.graph import Graph
from numba_darknet.graph.net import NetOptions
from numba_darknet.kernels.language import Buffer, Floats
from numba_darknet.kernels.passes import Elementwise
from numba_darknet.kernels.tensor import Extent, Tensor, ceil_div
from numba_darknet.kernels.update import ROW, Adam, Descent, descend, descend_adaptively
from numba_darknet.plan.emission import ParamKey


def update_work(
    net: NetOptions, rules: NDArray[np.float32], block: Floats, gradients: Floats, pace: Floats
) -> Elementwise:
    def rows(data: Floats | None = None) -> Tensor:
        return Tensor(1, 1, len(rules), ROW, data or Floats(Buffer(len(rules) * ROW, True)), ROW)

    common = rows(block), rows(gradients), rows(), Floats(Buffer(rules.size, True, rules)), pace
    over = Extent(1, 1, len(rules), ROW)
    if net.adam:
        adam = Adam(*common, net.B1, rows(), net.B2, net.eps)
        return Elementwise(descend_adaptively, adam, over, effort=16)
    return Elementwise(descend, Descent(*common, net.momentum), over, effort=8)


def pace_of(net: NetOptions, iteration: int, rate: float) -> NDArray[np.float32]:
    """What the update of that iteration, counted from 1, reads."""
    if not net.adam:
        return np.array([rate / net.rows_per_update, iteration, 1, 1], np.float32)
    gains = (1 / (1 - momentum**iteration) for momentum in (net.B1, net.B2))
    return np.array([rate, iteration, *gains], np.float32)


def update_rules(
    graph: Graph, offsets: Mapping[ParamKey, int], rows: int, barrier: int
) -> NDArray[np.float32]:
    """Layers before `barrier` are frozen. Others that get no gradient still decay."""
    net = graph.net
    rules = np.tile(np.array([0, 0, 0, math.inf, math.inf], np.float32), (rows, 1))
    resting = max((node.index for node in graph.nodes if node.layer.train_only_bn), default=-1)
    for node in graph.nodes[max(barrier, resting + 1) :]:
        layer = node.layer
        start = max(layer.dont_update + 1, layer.burnin_update * net.burn_in)
        for param in node.params:
            if param.learns:
                decay = net.decay * net.rows_per_update * (param.decays or net.adam)
                first = offsets[node.index, param.name] // ROW
                rule = layer.learning_rate, decay, start, param.limit, param.velocity_limit
                rules[first : first + ceil_div(param.size, ROW)] = rule
    return rules

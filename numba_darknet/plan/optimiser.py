"""The update: momentum or Adam over the flat block, with a rule for each row of it."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from numba_darknet.graph.graph import Graph
from numba_darknet.graph.net import NetOptions
from numba_darknet.kernels.language import Buffer, Floats
from numba_darknet.kernels.passes import Elementwise, Sums
from numba_darknet.kernels.tensor import Extent, Tensor, ceil_div
from numba_darknet.kernels.update import (
    FIRST,
    KEPT,
    LENGTH,
    PACE_FLOATS,
    ROLLING_RATE,
    ROW,
    Adam,
    Averaging,
    Descent,
    Inspection,
    adam_update,
    add_gradient_sizes,
    average,
    finish_gradient_sizes,
    sgd_update,
)
from numba_darknet.plan.emission import ParamKey


class Optimiser:
    """`blocks` has all that lasts from update to update, each laid out like the parameters."""

    def __init__(
        self, net: NetOptions, values: NDArray[np.float32], rules: NDArray[np.float32]
    ) -> None:
        self._net, self.rules = net, rules
        initials = {"values": values, "gradients": None, "velocities": None}
        initials |= {"squares": None} if net.adam else {}
        initials |= {"averages": values} if net.ema_alpha else {}
        blocks = {name: Buffer(values.size, True, initial) for name, initial in initials.items()}
        table, pace = Buffer(rules.size, True, rules), Buffer(PACE_FLOATS, persistent=True)
        self.buffers = [*blocks.values(), table, pace]
        self.lent = [blocks["values"]]
        self.blocks = {name: Floats(buffer) for name, buffer in blocks.items()}
        self._table, self.pace = Floats(table), Floats(pace)
        self.extent = Extent(1, 1, len(rules), ROW)
        # Gradients are zero between updates, once this many have been made.
        self.piles_until = int(rules[:, FIRST].max())

    def roll(self, offset: int, size: int, moves: int) -> None:
        """Makes that array a rolling statistic, which an iteration moves so many times."""
        self.rules[rows_of(offset, size), KEPT] = (1 - ROLLING_RATE) ** moves

    def rows(self, block: str) -> Tensor:
        return Tensor(1, 1, len(self.rules), ROW, self.blocks[block], ROW)

    def inspection(self, totals: Floats) -> Sums:
        arguments = Inspection(self.rows("gradients"), self._table, totals)
        over = Extent(1, len(self.rules), 1, ROW)  # threads share sums by the height
        return Sums(add_gradient_sizes, finish_gradient_sizes, arguments, over, 1, effort=3)

    def work(self) -> list[Elementwise]:
        net, rows, over = self._net, self.rows, self.extent
        common = rows("values"), rows("gradients"), rows("velocities"), self._table, self.pace
        if net.adam:
            adam = Adam(*common, net.B1, rows("squares"), net.B2, net.eps)
            work = [Elementwise(adam_update, adam, over, effort=16)]
        else:
            work = [Elementwise(sgd_update, Descent(*common, net.momentum), over, effort=8)]
        if net.ema_alpha:
            averaging = Averaging(rows("values"), rows("averages"), self.pace)
            work.append(Elementwise(average, averaging, over, effort=4))
        return work


def rows_of(offset: int, size: int) -> slice:
    """Those of the flat block that hold an array."""
    return slice(offset // ROW, ceil_div(offset + size, ROW))


def averages_from(net: NetOptions) -> int:
    """The iteration with whose weights the moving average starts."""
    return net.max_batches // 2


def pace_of(net: NetOptions, iteration: int, rate: float) -> NDArray[np.float32]:
    """What the update of that iteration, counted from 1, reads."""
    staying = net.ema_alpha if iteration > averages_from(net) else 0
    if not net.adam:
        return np.array([rate / net.rows_per_update, iteration, 1, 1, staying], np.float32)
    gains = (1 / (1 - momentum**iteration) for momentum in (net.B1, net.B2))
    return np.array([rate, iteration, *gains, staying], np.float32)


def update_rules(
    graph: Graph, offsets: Mapping[ParamKey, int], rows: int, barrier: int
) -> NDArray[np.float32]:
    """Layers before `barrier` are frozen. Others that get no gradient still decay."""
    net = graph.net
    rules = np.tile(np.array([0, 0, 0, math.inf, math.inf, 0, 1], np.float32), (rows, 1))
    for node in graph.nodes:
        for param in node.params:
            own = rows_of(offsets[node.index, param.name], param.size)
            rules[own, LENGTH] = np.minimum(np.arange(param.size, 0, -ROW), ROW)
    resting = max((node.index for node in graph.nodes if node.layer.train_only_bn), default=-1)
    for node in graph.nodes[max(barrier, resting + 1) :]:
        layer = node.layer
        start = max(layer.dont_update + 1, layer.burnin_update * net.burn_in)
        for param in node.params:
            if param.learns:
                decay = net.decay * net.rows_per_update * (param.decays or net.adam)
                rule = layer.learning_rate, decay, start, param.limit, param.velocity_limit
                rules[rows_of(offsets[node.index, param.name], param.size), :LENGTH] = rule
    return rules

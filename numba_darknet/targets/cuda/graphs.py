"""Launches as a CUDA graph, which one call replays."""

import ctypes
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from numba_darknet.kernels.language import Buffer
from numba_darknet.kernels.records import pack
from numba_darknet.targets.base import Launch, Program
from numba_darknet.targets.cuda.driver import CU_EVENT_DEFAULT, Handle, KernelNode
from numba_darknet.targets.cuda.gpu import Gpu
from numba_darknet.targets.cuda.words import THREADS

# The driver's function that adds a node, and that function's last argument.
Node = tuple[str, Any]


class GraphProgram(Program):
    """Graphs are built node by node: a capture would break if another thread freed memory."""

    def __init__(
        self, gpu: Gpu, launches: Sequence[Launch], address_of: Callable[[Buffer], int]
    ) -> None:
        self._gpu = gpu
        self._jobs = [np.array(pack(launch.job, address_of), np.int64) for launch in launches]
        functions = gpu.functions(launch.variant for launch in launches)
        self._kernels = list(map(_kernel_nodes, launches, functions, self._jobs))
        self._graph = self._chain([node for nodes in self._kernels for node in nodes])

    def run(self) -> None:
        if self._graph is not None:
            with self._gpu as driver:
                driver.call("cuGraphLaunch", self._graph, self._gpu.stream)

    def timed_run(self) -> NDArray[np.float64]:
        graph, events = self._timed
        with self._gpu as driver:
            driver.call("cuGraphLaunch", graph, self._gpu.stream)
            driver.call("cuStreamSynchronize", self._gpu.stream)
            times = [driver.get("cuEventElapsedTime", *pair) for pair in pairwise(events)]
        return np.array(times, np.float64) / 1000

    @cached_property
    def _timed(self) -> tuple[int | None, list[int]]:
        """A second graph, with an event before and after each launch."""
        events: list[int] = []
        nodes: list[Node] = []
        with self._gpu as driver:
            for kernel in [], *self._kernels:
                events.append(driver.get("cuEventCreate", CU_EVENT_DEFAULT))
                self._gpu.release_with(self, "cuEventDestroy_v2", events[-1])
                nodes += [*kernel, ("cuGraphAddEventRecordNode", events[-1])]
        return self._chain(nodes), events

    def _chain(self, nodes: list[Node]) -> int | None:
        """A graph, ready to launch, in which each node waits for the one before."""
        if not nodes:
            return None
        with self._gpu as driver:
            graph, before, count = driver.get("cuGraphCreate", 0), None, 0
            try:
                for function, content in nodes:
                    node = driver.get(function, graph, before, count, content)
                    before, count = (Handle * 1)(node), 1
                ready: int = driver.get("cuGraphInstantiateWithFlags", graph, 0)
            finally:
                driver.status("cuGraphDestroy", graph)
        self._gpu.release_with(self, "cuGraphExecDestroy", ready)
        return ready


def _kernel_nodes(launch: Launch, function: int, job: NDArray[np.int64]) -> list[Node]:
    """The driver refuses a grid of no blocks."""
    if launch.items == 0:
        return []
    parameters = (ctypes.c_void_p * 1)(job.ctypes.data)
    node = KernelNode(function, launch.items, 1, 1, THREADS, 1, 1, 4 * launch.scratch, parameters)
    return [("cuGraphAddKernelNode_v2", ctypes.pointer(node))]

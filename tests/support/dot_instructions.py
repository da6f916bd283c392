"""The CPU's dot instructions: which of them this host can run, and networks that use them."""

import numpy as np

from numba_darknet.model.model import Model, read_graph
from numba_darknet.plan.inference import plan_inference
from numba_darknet.plan.memory import Memory
from numba_darknet.targets.cpu.amx_product import may_use_tiles
from numba_darknet.targets.cpu.machine import this_machine
from numba_darknet.targets.cpu.target import CpuTarget

# For vectors of 4, 8 and 16 lanes.
NEEDS = {
    "vdpbf16ps": ("avx512bf16",) * 3,
    "vpdpwssd": ("avxvnni", "avxvnni", "avx512vnni"),
    "vpdpbusd": ("avxvnni", "avxvnni", "avx512vnni"),
    "pmaddwd": ("sse2", "avx2", "avx512bw"),
    "pmaddubsw": ("ssse3", "avx2", "avx512bw"),
    "bfdot": ("bf16", None, None),
    "sdot": ("dotprod", None, None),
}


def runs_here(dot):
    if dot.matrix:
        return dot in dict(this_machine().dots) and may_use_tiles()
    machine = this_machine()
    feature = NEEDS[dot.instruction][(4, 8, 16).index(machine.width.lanes)]
    return f"+{feature}" in machine.features.split(",")


def planned(cfg, weights, target, rows, ranges=None):
    graph = read_graph(cfg)
    arrays = Model(graph, weights, training=False).arrays
    return plan_inference(graph, arrays, target, rows, [len(graph.nodes) - 1], ranges)


def forward(cfg, weights, x, ranges=None, threads=2, machine=None, precision="half"):
    """The last layer's output, flat, and the launches that made it."""
    target = CpuTarget(threads, machine, precision)
    plan = planned(cfg, weights, target, len(x), ranges)
    memory, (output,) = Memory(target, plan.demands), plan.outputs.values()
    y = np.empty(output.memory.floats, np.float32)
    memory.run(memory.program(plan.forward), [(plan.input, x)], [(output, y)])
    return y, plan.forward

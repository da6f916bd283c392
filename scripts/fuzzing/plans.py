"""Plans a network for both kinds of target, and checks the launches without running them."""

from fuzzing.guards import check_tensors
from numba_darknet.graph.graph import Graph
from numba_darknet.model.model import Model
from numba_darknet.plan.inference import plan_inference
from numba_darknet.plan.training import plan_training
from numba_darknet.targets.base import Launch
from numba_darknet.targets.cpu.target import CpuTarget
from numba_darknet.targets.cuda_sim.target import SimulatedTarget

# These bound the time that one input may take. What the product refuses is far larger.
_MOST_PLANNED_VALUES = 2_000_000  # of parameters, of channels, and in a table
_MOST_PLANNED_REPEATS = 300
_MOST_RUN_VALUES = 500_000
_MOST_RUN_FLOPS = 500_000_000


def check_plans(graph: Graph) -> list[Launch]:
    """All the launches, or none if planning would take more than a moment."""
    if not _plans_quickly(graph):
        return []
    model, launches = Model(graph, None, training=False), []
    for target in CpuTarget(threads=3), SimulatedTarget():
        plan = plan_inference(graph, model.arrays, target, graph.net.rows, graph.default_outputs)
        demands = [plan.demands]
        if graph.net.rows and any(node.layer.HAS_LOSS for node in graph.nodes):
            for node in graph.nodes:
                node.layer.check_trainable()
            demands.append(plan_training(graph, model.values, model.offsets, target).demands)
        launches += [launch for one in demands for launch in (*one.setup, *one.repeated)]
    for launch in launches:
        check_tensors(launch)
    return launches


def _plans_quickly(graph: Graph) -> bool:
    nodes = graph.nodes
    values = sum(node.shape.c + sum(param.size for param in node.params) for node in nodes)
    values += sum(node.inputs[0].size + node.shape.size for node in nodes if node.layer.uses_table)
    repeats = graph.net.time_steps * sum(node.layer.repeats(*node.inputs) for node in nodes)
    return values <= _MOST_PLANNED_VALUES and repeats <= _MOST_PLANNED_REPEATS


def is_small(graph: Graph, launches: list[Launch]) -> bool:
    """Whether it is quick to run, even in the simulator."""
    values = graph.net.rows * sum(node.shape.size for node in graph.nodes)
    flops = sum(launch.flops for launch in launches) / 2  # they are those of two targets
    return bool(launches) and values <= _MOST_RUN_VALUES and flops <= _MOST_RUN_FLOPS

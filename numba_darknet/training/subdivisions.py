"""What to tell a user whose mini-batch does not fit into memory."""

from dataclasses import replace

from numba_darknet.graph.graph import Graph
from numba_darknet.model.model import Model
from numba_darknet.plan.training import plan_training
from numba_darknet.targets.base import Target

MOST_SUBDIVISIONS = 4096


def advise_subdivisions(graph: Graph, model: Model, target: Target) -> str:
    """Names the fewest subdivisions that fit, by making their plans."""
    net, free = graph.net, target.free_bytes()
    for count in range(net.subdivisions + 1, min(net.batch, MOST_SUBDIVISIONS) + 1):
        if net.batch % count == 0:
            divided = replace(graph, net=replace(net, subdivisions=count))
            plan = plan_training(divided, model.values, model.offsets, target)
            if plan.demands.total_bytes() <= free:
                return f"Set subdivisions={count}, which fits."
    return "No number of subdivisions helps. Lower batch, width and height, or free some memory."

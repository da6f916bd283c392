"""One sentence on what would make a layer quicker, from what bounds it."""

from dataclasses import replace

import numpy as np

from numba_darknet.graph.graph import Node
from numba_darknet.kernels.passes import Product
from numba_darknet.layers.conv.convolutional import Convolutional
from numba_darknet.layers.route import Route
from numba_darknet.profiling.subjects import Subject
from numba_darknet.profiling.traffic import bytes_moved, filter_bytes
from numba_darknet.targets.base import Launch
from numba_darknet.targets.cpu import planar
from numba_darknet.targets.cpu.choosing import quickest_first
from numba_darknet.targets.cpu.target import CpuTarget


def advice(subject: Subject, node: Node | None, hottest: Launch, bound: str) -> str:
    """`hottest` is the layer's longest launch. Without a node, it belongs to the update."""
    if node is None:
        return "The update costs the same for any batch, so a larger batch spreads it."
    if bound == "launch":
        return "It is as short as a launch can be, so there is nothing to gain."
    if bound == "assisting":
        return "It repacks or adds up for its neighbour; a larger mini-batch spreads that."
    target = subject.target
    if isinstance(node.layer, Route) and any(x.c % target.granule for x in node.inputs):
        return f"It copies its inputs; give them multiples of {target.granule} channels."
    if isinstance(target, CpuTarget) and hottest.chain is None and hottest.items < target.threads:
        return f"It has work for {hottest.items} of {target.threads} threads; use a larger batch."
    if bound == "arithmetic":
        return f"It is bound by arithmetic: {_less_arithmetic(subject, node, hottest)}."
    if 2 * filter_bytes(hottest) > bytes_moved(hottest):
        return "It waits for its weights; a larger batch uses each of them more often."
    if node.shape.c % target.granule and isinstance(node.layer, Convolutional):
        return (
            f"Its {node.shape.c} filters leave part of a vector idle; "
            f"a multiple of {target.granule} wastes none."
        )
    if bound == "latency":
        return f"It is far from both peaks; --assembly {node.index} shows its loop."
    return "It waits for its activations; use fewer channels, or a smaller width and height."


def _less_arithmetic(subject: Subject, node: Node, hottest: Launch) -> str:
    layer, ways = node.layer, []
    if precision := _quicker_precision(subject, hottest):
        ways.append(f"--precision {precision}")
    if isinstance(layer, Convolutional):
        if layer.size > 3 and layer.groups == 1:
            ways.append(f"size=3 in place of {layer.size}")
        ways.append(f"fewer than {layer.filters} filters")
    return f"use {', '.join(ways)}{', or ' if ways else ''}a smaller width and height"


def _quicker_precision(subject: Subject, hottest: Launch) -> str | None:
    """Only one at which the plan would really multiply this layer in fewer bits."""
    work, target = hottest.work, subject.target
    if not isinstance(work, Product) or not isinstance(target, CpuTarget):
        return None
    if planar.suits(work.source, work.window, work.filters):
        return None
    if target.precision == "fp32" and quickest_first(work, target.machine, "half")[0].dot.count > 1:
        return "half"
    if target.precision != "int8" and subject.engine is None:
        ranged = replace(work, ranges=np.zeros((2, work.source.c), np.float32))
        if quickest_first(ranged, target.machine, "int8")[0].dot.calibrated:
            return "int8"
    return None

"""The learning rate of an iteration, under each of Darknet's policies."""

import math
import random

from numba_darknet.graph.net import NetOptions


def learning_rate(net: NetOptions, iteration: int, seed: int) -> float:
    """The rate of update number `iteration`; the first update is number 1."""
    try:
        return _rate(net, iteration, seed)
    except OverflowError:  # a factor above 1, raised to a high power
        return math.inf


def _rate(net: NetOptions, iteration: int, seed: int) -> float:
    base = net.learning_rate
    if iteration < net.burn_in:
        return base * math.pow(iteration / net.burn_in, net.power)
    match net.policy:
        case "constant":
            return base
        case "step":
            return base * math.pow(net.scale, iteration // net.step)
        case "steps":
            return base * _scale_of_steps_passed(net, iteration)
        case "exp":
            return base * math.pow(net.gamma, iteration)
        case "poly":
            if iteration >= net.max_batches:
                return 0.0
            return base * math.pow(1 - iteration / net.max_batches, net.power)
        case "sigmoid":
            return base * _logistic(net.gamma * (net.step - iteration))
        case "sgdr":
            swing = (1 + math.cos(math.pi * _share_of_cycle(net, iteration))) / 2
            return net.learning_rate_min + (base - net.learning_rate_min) * swing
        case "random":
            # Seeded by the iteration, so that a continued run draws the same rates.
            return base * math.pow(random.Random(f"{seed} {iteration}").random(), net.power)
    raise AssertionError(f"no rule for policy={net.policy}")


def _scale_of_steps_passed(net: NetOptions, iteration: int) -> float:
    product = 1.0
    for step, scale in zip(net.steps, net.scales, strict=False):
        if step > iteration:
            break  # As in Darknet, this also holds back earlier steps that are listed later.
        product *= scale
    return product


def _logistic(x: float) -> float:
    return 1 / (1 + math.exp(-x)) if x >= 0 else math.exp(x) / (1 + math.exp(x))


def _share_of_cycle(net: NetOptions, iteration: int) -> float:
    """How far the current cycle of warm restarts has come: 1 on its last iteration."""
    cycle = max(net.sgdr_cycle or net.max_batches, 1)
    if net.sgdr_mult <= 1:
        return ((iteration - 1) % cycle + 1) / cycle if iteration > 0 else 0.0
    start = 0
    while start + cycle < iteration:
        start += cycle
        cycle *= net.sgdr_mult
    return (iteration - start) / cycle

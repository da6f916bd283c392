"""Using a network that predicts the next byte of a text: scoring a text, and writing one."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from numba_darknet.data.streams import one_hot
from numba_darknet.errors import Place
from numba_darknet.graph.graph import Graph
from numba_darknet.inference.network import Network

_BYTE_VALUES = 256
_LEAST_SAMPLED = 0.0001  # as in Darknet
_LEAST_SCORED = 1e-30


def symbol_count(graph: Graph) -> int:
    """The byte values that a char-RNN knows. Any other network is refused."""
    symbols, last = graph.input.size, graph.nodes[graph.last_output]
    if symbols != graph.input.c or symbols > _BYTE_VALUES or graph.heads:
        raise graph.net.error(
            "inputs",
            f"has an input of {graph.input}, but a char-RNN takes one byte, one-hot.",
            "Set inputs=256 in place of width, height and channels; see cfg/char-rnn.cfg.",
        )
    if last.layer.section.kind != "softmax" or last.shape.size != symbols:
        raise last.layer.error(
            "",
            f"is no [softmax] over {symbols} values, so it cannot predict the next byte.",
            f"End the network with a [connected] of output={symbols} and a [softmax].",
        )
    return symbols


def check_prompt(prompt: bytes, symbols: int) -> None:
    if max(prompt) >= symbols:
        cause = f"byte {max(prompt)} is beyond the cfg's inputs={symbols}."
        raise Place("--prompt").error(cause, "Use only characters that the network knows.")


def text_loss(net: Network, text: NDArray[np.uint8]) -> float:
    """The mean of -ln p over all bytes but the first. Each stream reads one part of the text."""
    graph = net.engine.graph
    steps = graph.net.time_steps if graph.recurrent else 1
    streams, last = net.engine.rows // steps, len(text) - 1
    part = math.ceil(last / streams)
    net.reset_state()
    total = 0.0
    for start in range(0, part, steps):
        within = np.arange(start, start + steps)[:, None]
        offsets = within + np.arange(streams) * part
        counted = ((within < part) & (offsets < last)).ravel()
        offsets = np.minimum(offsets, last - 1).ravel()
        (chances,) = net.forward(one_hot(text[offsets], graph.input.c))
        right = chances[np.arange(len(offsets)), text[offsets + 1]][counted]
        total -= float(np.log(np.maximum(right, _LEAST_SCORED, dtype=np.float64)).sum())
    return total / last


def generate(net: Network, prompt: bytes, seed: int | None, *, greedy: bool) -> Iterator[int]:
    """The bytes that follow `prompt`, without end. `net` takes one row at a time."""
    symbols, rng = net.engine.graph.input.c, np.random.default_rng(seed)

    def feed(code: int) -> NDArray[np.float64]:
        (rows,) = net.forward(one_hot(np.array([code], np.uint8), symbols))
        return rows.ravel().astype(np.float64)

    net.reset_state()
    for code in prompt[:-1]:
        feed(code)
    code = prompt[-1]
    while True:
        chances = feed(code)
        if not np.isfinite(chances).all():
            raise Place(net.engine.graph.path).error(
                "the network's output is not finite.", "Use an earlier checkpoint."
            )
        chances[chances < _LEAST_SAMPLED] = 0
        code = int(chances.argmax() if greedy else rng.choice(symbols, p=chances / chances.sum()))
        yield code

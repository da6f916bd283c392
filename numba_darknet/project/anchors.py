"""Anchors: the box sizes that k-means finds, with 1 - IoU as the distance."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from numba_darknet.formats.dataset import Sample
from numba_darknet.graph.graph import Graph
from numba_darknet.layers.heads.anchored import Anchored

_MOST_ROUNDS = 1000
_STARTS = 10
_MOST_BOXES = 20_000  # a random sample this large gives the same anchors, to about a pixel

Sizes = NDArray[np.float64]  # rows of width and height


@dataclass(frozen=True)
class Anchors:
    sizes: Sizes  # in pixels of the network's input, the smallest first
    mean_iou: float  # of each box with its best anchor


def find_anchors(boxes: Sizes, count: int, seed: int) -> Anchors:
    """The best of several runs, since one alone often misses a small group of boxes."""
    random = np.random.default_rng(seed)
    sample = boxes[random.permutation(len(boxes))[:_MOST_BOXES]]
    runs = [_k_means(sample, _spread_start(sample, count, random)) for _ in range(_STARTS)]
    best = max(runs, key=lambda centres: _overlaps(sample, centres).max(axis=1).mean())
    fit = _overlaps(boxes, best).max(axis=1).mean()
    return Anchors(best[np.argsort(best.prod(axis=1), kind="stable")], float(fit))


def box_sizes(
    samples: Sequence[Sample], size: tuple[int, int], letterboxed: Sequence[tuple[int, int]] | None
) -> Sizes:
    """In pixels of an input of `size`. For a letterbox, give the size of each sample's picture."""
    frames = np.tile(np.array(size, np.float64), (len(samples), 1))
    if letterboxed is not None:
        frames = np.array(letterboxed) * (frames / letterboxed).min(axis=1, keepdims=True)
    return np.vstack([s.boxes[:, 3:] * frame for s, frame in zip(samples, frames, strict=True)])


def anchor_count(graph: Graph) -> int:
    return sum(_slots(head) for head in graph.heads if isinstance(head, Anchored))


def head_keys(graph: Graph, sizes: Sizes) -> dict[int, dict[str, str]]:
    """For each head's index, its anchors, num and mask. Finer grids get the smaller anchors."""
    heads = [head for head in graph.heads if isinstance(head, Anchored)]
    keys, first = {}, 0
    for head in sorted(heads, key=lambda head: -graph.nodes[head.index].shape.w):
        own = range(first, first + _slots(head))
        first = own.stop
        if head.section.kind == "region":  # it counts in cells, and has no mask
            grid = graph.nodes[head.index].shape
            cells = sizes[own] * (grid.w / graph.input.w, grid.h / graph.input.h)
            keys[head.index] = {"anchors": anchors_text(cells, whole=False)}
        else:
            mask = ",".join(map(str, own))
            keys[head.index] = {
                "mask": mask,
                "anchors": anchors_text(sizes),
                "num": str(len(sizes)),
            }
    return keys


def anchors_text(sizes: Sizes, *, whole: bool = True) -> str:
    if whole:
        return ", ".join(f"{w:.0f},{h:.0f}" for w, h in np.maximum(sizes, 1))
    return ", ".join(f"{w:.4f},{h:.4f}" for w, h in np.maximum(sizes, 1e-4))


def _slots(head: Anchored) -> int:
    return len(getattr(head, "mask", ())) or head.num


def _overlaps(boxes: Sizes, centres: Sizes) -> NDArray[np.float64]:
    """The IoU of each box with each centre, when they share their middle."""
    shared = np.minimum.outer(boxes[:, 0], centres[:, 0])
    shared *= np.minimum.outer(boxes[:, 1], centres[:, 1])
    union = np.add.outer(boxes.prod(axis=1), centres.prod(axis=1)) - shared
    return np.asarray(shared / union)


def _spread_start(boxes: Sizes, count: int, random: np.random.Generator) -> Sizes:
    """k-means++: boxes far from those chosen so far are the likelier."""
    centres = boxes[[random.integers(len(boxes))]]
    while len(centres) < count:
        odds = (1 - _overlaps(boxes, centres).max(axis=1)) ** 2 + 1e-12
        centres = np.vstack([centres, boxes[random.choice(len(boxes), p=odds / odds.sum())]])
    return centres


def _k_means(boxes: Sizes, centres: Sizes) -> Sizes:
    before = np.full(len(boxes), -1)
    for _ in range(_MOST_ROUNDS):
        nearest = _overlaps(boxes, centres).argmax(axis=1)
        if np.array_equal(nearest, before):
            break
        before = nearest
        members = np.bincount(nearest, minlength=len(centres))[:, None]
        sums = np.stack([np.bincount(nearest, side, len(centres)) for side in boxes.T], axis=1)
        centres = np.where(members, sums / np.maximum(members, 1), centres)
    return centres

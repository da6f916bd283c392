"""A classifier's top-1 and top-k accuracy."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class ClassAccuracy:
    class_id: int
    name: str
    images: int
    top1: float | None  # None without pictures
    topk: float | None


@dataclass(frozen=True)
class Accuracy:
    """The shares of pictures whose class is ranked first, and among the first `k`."""

    top1: float
    topk: float
    k: int
    images: int
    classes: list[ClassAccuracy]


def accuracy(
    class_ids: Sequence[int], ranks: Sequence[int], names: Sequence[str], k: int
) -> Accuracy:
    """For each picture: its class, and how many classes were ranked above that."""
    ids, places = np.array(class_ids, np.intp), np.array(ranks)
    totals, firsts, near = (
        np.bincount(chosen, minlength=len(names)).tolist()
        for chosen in (ids, ids[places == 0], ids[places < k])
    )
    classes = [
        ClassAccuracy(
            i, name, total, *((hits[i] / total if total else None) for hits in (firsts, near))
        )
        for i, (name, total) in enumerate(zip(names, totals, strict=True))
    ]
    return Accuracy(sum(firsts) / len(ids), sum(near) / len(ids), k, len(ids), classes)

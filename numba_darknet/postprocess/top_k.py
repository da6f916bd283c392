"""Ranking a classifier's outputs."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray


def along_ancestors(
    given_parent: NDArray[np.float32], parents: Sequence[int]
) -> NDArray[np.float32]:
    """Each class's own probability, from those among siblings. Parent -1 is the root."""
    # With the root as one more entry at the end, -1 finds it.
    factors, links = np.append(given_parent, np.float32(1)), np.array([*parents, -1])
    scores, ancestors = given_parent.copy(), links[:-1]
    while ancestors.max() >= 0:
        scores *= factors[ancestors]
        ancestors = links[ancestors]
    return scores


def ranking(scores: NDArray[np.float32]) -> NDArray[np.intp]:
    """The classes, best first. Ties go to the lower number, and NaN comes last."""
    return np.argsort(-scores, kind="stable")

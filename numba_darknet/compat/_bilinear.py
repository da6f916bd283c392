"""Resizing pictures whose values are not bytes, which is all that the engine's resizing takes."""

import numpy as np
from numpy.typing import NDArray


def sample_planes(
    planes: NDArray[np.float32], columns: NDArray[np.float64], rows: NDArray[np.float64]
) -> NDArray[np.float32]:
    """result[c, y, x] = planes[c, rows[y], columns[x]]; the edge pixels go on for ever."""
    for axis, positions in (1, rows), (2, columns):
        last = planes.shape[axis] - 1
        inside = np.clip(positions, 0, last)
        first = inside.astype(np.intp)
        weights = (inside - first).astype(np.float32)
        near, far = planes.take(first, axis), planes.take(np.minimum(first + 1, last), axis)
        far -= near
        far *= weights[:, None] if axis == 1 else weights
        planes = np.add(near, far, out=near)
    return planes

"""Kalman filters for all tracks at once. A box keeps its velocity, and its size drifts.

Its centre x, centre y, width and height change independently of each other. So each has a filter
of its own, whose covariance is three numbers, and no matrix is needed. All noise is in proportion
to the box, so the size of the box drops out of the gains.
"""

import numpy as np
from numpy.typing import NDArray

from numba_darknet.postprocess.neighbours import Indices
from numba_darknet.postprocess.overlap import Floats

# Variances for a box of size 1. The first two are added with every frame.
_POSITION_NOISE = 1 / 40**2
_VELOCITY_NOISE = 1 / 160**2
_MEASUREMENT_NOISE = 1 / 20**2
_FIRST_POSITION = 1 / 15**2
_FIRST_VELOCITY = 1 / 8**2


class Motion:
    """Boxes are (4, n)."""

    def __init__(self) -> None:
        # Position, velocity, their variances and their covariance; each (4, tracks).
        self._state: Floats = np.empty((5, 4, 0))

    def predict(self) -> Floats:
        """Moves on by a frame, and gives the boxes."""
        position, velocity, position_variance, velocity_variance, covariance = self._state
        position += velocity
        position_variance += 2 * covariance + velocity_variance + _POSITION_NOISE
        covariance += velocity_variance
        velocity_variance[:2] += _VELOCITY_NOISE
        boxes: Floats = position
        return boxes

    def correct(self, tracks: Indices, boxes: Floats) -> None:
        state = self._state.take(tracks, 2)
        position, velocity, position_variance, velocity_variance, covariance = state
        error, total = boxes - position, position_variance + _MEASUREMENT_NOISE
        position_gain, velocity_gain = position_variance / total, covariance / total
        position += position_gain * error
        velocity += velocity_gain * error
        velocity_variance -= velocity_gain * covariance
        covariance *= 1 - position_gain
        position_variance *= 1 - position_gain
        self._state[..., tracks] = state

    def renew(self, kept: NDArray[np.bool_], boxes: Floats) -> None:
        """Keeps those tracks, and starts one after them for each box."""
        new = np.zeros((5, *boxes.shape))
        new[0], new[2], new[3, :2] = boxes, _FIRST_POSITION, _FIRST_VELOCITY
        self._state = np.concatenate((self._state.compress(kept, 2), new), axis=2)

"""Kalman filters for all tracks at once. A box keeps its velocity, and its size drifts.

Its centre x, centre y, width and height change independently of each other. So each has a filter
of its own, whose covariance is three numbers, and no matrix is needed. All noise is in proportion
to the box, so the size of the box drops out of the gains.

As an object goes behind a pillar, its box narrows and its centre moves at half speed. A filter that
believed this would look in the wrong place when the object comes out. So each track also keeps the
course that it had at its full size, and returns to that course when it vanishes in this way.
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
# As shares of an object's full width or height: below the first it may be partly hidden, and below
# the second it surely is. The full size fades by the third with each frame.
_PERHAPS_HIDDEN = 0.96
_SURELY_HIDDEN = 0.76
_FADING = 0.997
# The course's velocity is an average, in which this share outlasts a frame. The averaging starts
# when the variance of the filter's velocity has settled.
_STEADINESS = 0.85
_SETTLED = 8 * _VELOCITY_NOISE


class Motion:
    """Boxes are (4, n)."""

    def __init__(self) -> None:
        # Position, velocity, their variances and their covariance; each (4, tracks).
        self._state: Floats = np.empty((5, 4, 0))
        self._course: Floats = np.empty((2, 4, 0))  # position and velocity at the full size

    def predict(self) -> Floats:
        """Moves on by a frame, and gives the boxes."""
        position, velocity, position_variance, velocity_variance, covariance = self._state
        position += velocity
        self._course[0] += self._course[1]
        self._course[0, 2:] *= _FADING
        position_variance += 2 * covariance + velocity_variance + _POSITION_NOISE
        covariance += velocity_variance
        velocity_variance[:2] += _VELOCITY_NOISE
        boxes: Floats = position
        return boxes

    def correct(self, tracks: Indices, boxes: Floats) -> None:
        state = self._state.take(tracks, 2)
        position, velocity, position_variance, velocity_variance, covariance = state
        error = boxes - position
        total = position_variance + _MEASUREMENT_NOISE
        position_gain, velocity_gain = position_variance / total, covariance / total
        position += position_gain * error
        velocity += velocity_gain * error
        velocity_variance -= velocity_gain * covariance
        covariance *= 1 - position_gain
        position_variance *= 1 - position_gain
        self._state[..., tracks] = state

    def note_hiding(self, is_missed: NDArray[np.bool_]) -> None:
        """Call it after `correct`. `is_missed` marks the tracks that got no detection."""
        now, full = self._state[0], self._course[0]
        shares = now[2:] / full[2:]
        least, most = np.minimum(shares[0], shares[1]), np.maximum(shares[0], shares[1])
        is_within = np.abs(now[:2] - full[:2]) < full[2:] / 2
        has_shrunk = least < _PERHAPS_HIDDEN
        is_hiding = has_shrunk & is_within[0] & is_within[1]
        # A box that has shrunk alike along both axes has only moved away.
        has_vanished = is_hiding & is_missed & (least < _SURELY_HIDDEN * most)
        np.copyto(self._state[:2], self._course, where=has_vanished)

        course = self._state[:2].copy()
        np.maximum(course[0, 2:], full[2:], out=course[0, 2:], where=~has_shrunk)
        steadiness = _STEADINESS * (self._state[3, 0] < _SETTLED)
        course[1] += steadiness * (self._course[1] - course[1])
        self._course = np.where(is_hiding, self._course, course)

    def renew(self, kept: NDArray[np.bool_], boxes: Floats) -> None:
        """Keeps those tracks, and starts one after them for each box."""
        new = np.zeros((5, *boxes.shape))
        new[0], new[2], new[3, :2] = boxes, _FIRST_POSITION, _FIRST_VELOCITY
        self._state = np.concatenate((self._state.compress(kept, 2), new), axis=2)
        self._course = np.concatenate((self._course.compress(kept, 2), new[:2]), axis=2)

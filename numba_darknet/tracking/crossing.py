"""Telling when an object crosses a line."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from numba_darknet.errors import Place

Point = tuple[float, float]

# An object is on a side once its centre is this share of its size beyond the line. So the box of
# an object that stands on the line may tremble without being counted.
_CLEARANCE = 0.15


@dataclass(slots=True)
class Passage:
    """One object's way with respect to the line."""

    directions: set[str] = field(default_factory=set)  # in which it has crossed
    side: bool | None = None  # on which it was last clear of the line
    last: Point | None = None  # across and along the line
    is_between_ends: bool = False  # whether its centre last changed sides between the line's ends


class Line:
    def __init__(self, ends: Sequence[float | str], place: Place) -> None:
        try:
            x1, y1, x2, y2 = self.ends = tuple(float(value) for value in ends)
        except (TypeError, ValueError):
            x1 = y1 = x2 = y2 = math.nan
        self._length = math.hypot(x2 - x1, y2 - y1)
        if isinstance(ends, str) or not 2 <= self._length < 1e9:
            raise place.error(
                "this is not a line of two pixels or more.",
                "Give x1,y1,x2,y2 in pixels from the top left corner, like 320,0,320,480.",
            )
        self._start = x1, y1
        self._along = x, y = (x2 - x1) / self._length, (y2 - y1) / self._length
        is_upright = abs(y) >= abs(x)
        self.directions = ("left", "right") if is_upright else ("up", "down")
        self._across = (y, -x) if (y if is_upright else -x) > 0 else (-y, x)

    def follow(self, passage: Passage, xyxy: Sequence[float]) -> None:
        left, top, right, bottom = xyxy
        x, y = (left + right) / 2 - self._start[0], (top + bottom) / 2 - self._start[1]
        across_x, across_y = self._across
        across, along = x * across_x + y * across_y, x * self._along[0] + y * self._along[1]
        side = bool(across > 0)
        if passage.last and (passage.last[0] > 0) != side:
            across_before, along_before = passage.last
            at = along_before + (along - along_before) * across_before / (across_before - across)
            passage.is_between_ends = 0 <= at <= self._length
        passage.last = across, along
        size = (right - left) * abs(across_x) + (bottom - top) * abs(across_y)
        if side != passage.side and abs(across) > _CLEARANCE * size:
            if passage.side is not None and passage.is_between_ends:
                passage.directions.add(self.directions[side])
            passage.side = side

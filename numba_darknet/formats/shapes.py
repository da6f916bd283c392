"""What labelling tools draw: named shapes in pixels, each reduced to the upright box around it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from numba_darknet.errors import Place
from numba_darknet.formats.spelling import composed

Corners = tuple[float, float, float, float]  # left, top, right, bottom
Frame = tuple[float, float]  # the width and height that coordinates refer to
Kind = Literal["object", "difficult", "crowd"]


@dataclass(frozen=True)
class Shape:
    name: str
    corners: Corners
    place: Place
    kind: Kind = "object"
    frame: Frame | None = None  # if it is not that of the picture's other shapes


@dataclass(frozen=True)
class Drawing:
    """What a file says of one picture."""

    picture: Path
    labels: Path
    size: Frame  # as stated; tools write 0 or NaN too
    shapes: list[Shape]
    part: str | None = None
    upright: bool = False  # True if its tool is known to apply EXIF data


def number(value: Any) -> float:
    """Of a number or its text; NaN for all else, and for infinity."""
    try:
        return result if math.isfinite(result := float(value)) else math.nan
    except (TypeError, ValueError, OverflowError):
        return math.nan


def is_set(flag: Any) -> bool:
    """Tools write 1, 1.0, "1" and "True"; "0" is no more set than 0."""
    return str(flag).strip().lower() in ("1", "1.0", "true", "yes")


def class_name(text: Any) -> str:
    return composed(" ".join(str(text).split())) if isinstance(text, str | int) else ""


def around(xs: Iterable[Any], ys: Iterable[Any]) -> Corners:
    """The box around points. It has NaNs if they are not all numbers."""
    across, down = list(map(number, xs)), list(map(number, ys))
    if not across or len(across) != len(down) or any(map(math.isnan, across + down)):
        return math.nan, math.nan, math.nan, math.nan
    return min(across), min(down), max(across), max(down)


def rotated(corners: Corners, degrees: float, pivot: tuple[float, float] | None = None) -> Corners:
    """The box around a rectangle that is turned clockwise about `pivot`, by default its centre."""
    left, top, right, bottom = corners
    if degrees == 0 or right < left or bottom < top:
        return corners
    x, y = pivot or ((left + right) / 2, (top + bottom) / 2)
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    arms = [(a - x, b - y) for a in (left, right) for b in (top, bottom)]
    return around(
        (x + a * cos - b * sin for a, b in arms), (y + a * sin + b * cos for a, b in arms)
    )


def around_ellipse(x: float, y: float, across: float, down: float, degrees: float) -> Corners:
    """`across` and `down` are its radii before it is turned."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    wide, high = math.hypot(across * cos, down * sin), math.hypot(across * sin, down * cos)
    return x - wide, y - high, x + wide, y + high

"""What a network finds in a picture."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Detection:
    """One object. As in Darknet, its box is not clipped to the picture."""

    class_id: int
    name: str
    confidence: float
    box: tuple[float, float, float, float]
    """Centre x, centre y, width and height, as fractions of the picture."""
    xyxy: tuple[float, float, float, float]
    """Left, top, right and bottom, in pixels."""


@dataclass(frozen=True)
class Label:
    """One class that a classifier proposes for a whole picture."""

    class_id: int
    name: str
    confidence: float

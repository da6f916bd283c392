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

    def __repr__(self) -> str:
        box = ", ".join(f"{value:z.3f}" for value in self.box)
        xyxy = ", ".join(f"{value:z.1f}" for value in self.xyxy)
        return f"Detection({_named(self)}, box=({box}), xyxy=({xyxy}))"


@dataclass(frozen=True)
class Label:
    """One class that a classifier proposes for a whole picture."""

    class_id: int
    name: str
    confidence: float

    def __repr__(self) -> str:
        return f"Label({_named(self)})"


def _named(result: Detection | Label) -> str:
    return f"class_id={result.class_id}, name={result.name!r}, confidence={result.confidence:.3g}"

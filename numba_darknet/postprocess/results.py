"""What a network finds in a picture."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from numba_darknet.errors import Place


@dataclass(frozen=True)
class Detection:
    """One object."""

    class_id: int
    name: str
    confidence: float
    box: tuple[float, float, float, float]
    """Centre x, centre y, width and height, as fractions of the picture. As in Darknet, it may
    reach over the edges."""
    xyxy: tuple[float, float, float, float]
    """Left, top, right and bottom, in pixels, clipped to the picture."""
    track_id: int | None = None
    """The object's id through a video, which a `Tracker` gives."""

    def __repr__(self) -> str:
        box = ", ".join(f"{value:z.3f}" for value in self.box)
        xyxy = ", ".join(f"{value:z.1f}" for value in self.xyxy)
        track = "" if self.track_id is None else f", track_id={self.track_id}"
        return f"Detection({_named(self)}, box=({box}), xyxy=({xyxy}){track})"


@dataclass(frozen=True)
class Label:
    """One class that a classifier proposes for a whole picture."""

    class_id: int
    name: str
    confidence: float

    def __repr__(self) -> str:
        return f"Label({_named(self)})"


def detection_list(detections: Iterable[Detection]) -> list[Detection]:
    """Checks what a caller gives as one picture's detections."""
    found = list(detections) if isinstance(detections, Iterable) else None
    if found is None or not all(isinstance(one, Detection) for one in found):
        raise Place("detections").error(
            "it is not a list of Detections.", "Give what detect() returned for this one picture."
        )
    return found


def corners(box: Sequence[float], size: tuple[int, int]) -> tuple[float, float, float, float]:
    """A `box` as `xyxy`, but not clipped to the picture of that width and height."""
    (x, y, w, h), (width, height) = box, size
    return (x - w / 2) * width, (y - h / 2) * height, (x + w / 2) * width, (y + h / 2) * height


def _named(result: Detection | Label) -> str:
    return f"class_id={result.class_id}, name={result.name!r}, confidence={result.confidence:.3g}"

"""The geometry of a random crop: which part of a picture is shown, and where its boxes land."""

import random
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

# Rows of class, left, top, right, bottom, as fractions of the network's input.
Edges = NDArray[np.float64]


@dataclass(frozen=True)
class Span:
    """One axis of a crop, in source pixels. A negative margin extends the picture."""

    source: int
    before: int
    after: int
    flipped: bool = False

    @property
    def length(self) -> int:
        # Margins that would swallow the picture leave one pixel.
        return max(self.source - self.before - self.after, 1)

    def widened(self, margin: int) -> "Span":
        return replace(self, before=self.before - margin, after=self.after - margin)

    def merged(self, *, at_end: bool) -> "Span":
        """Both margins on one side of the shown picture."""
        total = self.before + self.after
        if at_end != self.flipped:
            return replace(self, before=0, after=total)
        return replace(self, before=total, after=0)

    def corner(self, size: int, shown: int, *, at_end: bool) -> int:
        """The first of `shown` pixels at one side of `size`, past what the crop added there."""
        margin = self.after if at_end != self.flipped else self.before
        # Darknet measures the margin at the uncropped picture's scale. So it may skip some of the
        # picture too, whose boxes then reach out of a mosaic's quadrant unless mosaic_bound is set.
        skipped = min(max(-margin, 0) * size // self.source, size - shown)
        return size - shown - skipped if at_end else skipped

    def positions(self, size: int) -> NDArray[np.float64]:
        """Where in the source the centres of `size` output pixels lie."""
        centres = (np.arange(size) + 0.5) * (self.length / size) + (self.before - 0.5)
        return centres[::-1] if self.flipped else centres

    def move(
        self, centres: NDArray[np.float32], sizes: NDArray[np.float32]
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The lower and upper edges of boxes, clipped to both the source and the crop."""
        half = sizes.astype(np.float64) / 2
        edges = np.clip([centres - half, centres + half], 0, 1)
        low, high = np.clip((edges * self.source - self.before) / self.length, 0, 1)
        return (1 - high, 1 - low) if self.flipped else (low, high)


@dataclass(frozen=True)
class Crop:
    x: Span
    y: Span

    def move(self, boxes: NDArray[np.float32]) -> Edges:
        """The edges of those labelled boxes that the crop shows."""
        left, right = self.x.move(boxes[:, 1], boxes[:, 3])
        top, bottom = self.y.move(boxes[:, 2], boxes[:, 4])
        edges = np.column_stack([boxes[:, 0], left, top, right, bottom])
        shown: Edges = edges[(right > left) & (bottom > top)]
        return shown


def draw_crop(
    rng: random.Random,
    picture_size: tuple[int, int],
    *,
    jitter: float,
    resize: float,
    flip: bool,
    letterbox_to: tuple[int, int] | None,
) -> Crop:
    width, height = picture_size
    shares = _resize_share(rng, resize), _resize_share(rng, resize)

    def span(source: int, flipped: bool) -> Span:
        before, after = (
            int(rng.uniform(-jitter, jitter) * source) + int(share * source) for share in shares
        )
        return Span(source, before, after, flipped)

    x, y = span(width, flip and rng.random() < 0.5), span(height, False)
    if letterbox_to is not None:
        aspect = letterbox_to[0] / letterbox_to[1]
        if width > height * aspect:
            y = y.widened(round((width / aspect - height) / 2))
        else:
            x = x.widened(round((height * aspect - width) / 2))
    return Crop(x, y)


def _resize_share(rng: random.Random, resize: float) -> float:
    """A margin that both axes share, so that it zooms without stretching."""
    if resize == 1:
        return 0.0
    factor = max(resize, 1 / resize)
    return rng.uniform((1 - factor) / 2, (1 - 1 / factor) / 2 if resize > 1 else 0)

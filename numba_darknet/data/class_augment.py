"""Darknet's augmentation for classifiers: from labelled pictures to the rows of a batch."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from numba_darknet.data import filters
from numba_darknet.data.augment import random_factor
from numba_darknet.data.filters import Planes
from numba_darknet.data.pictures import PictureCache
from numba_darknet.data.warp import warp
from numba_darknet.formats.class_labels import LabelledPicture

Truth = NDArray[np.float32]
Blend = Literal["mixup", "cutmix", "mosaic"]
_DEFAULT_BLUR = 15


@dataclass(frozen=True)
class ClassAugmentation:
    """The cfg keys that shape training pictures. The defaults here change nothing."""

    min_crop: int
    max_crop: int
    aspect: float = 1
    angle: float = 0
    flip: bool = False
    hue: float = 0
    saturation: float = 1
    exposure: float = 1
    blur: int = 0
    blends: tuple[Blend, ...] = ()  # half of the rows get one of these


@dataclass
class ClassAugmenter:
    """A row depends on the seed, its iteration and its index alone, whichever thread makes it."""

    samples: Sequence[LabelledPicture]
    pictures: PictureCache
    options: ClassAugmentation
    shape: tuple[int, int, int]
    truth_of: Callable[[int], Truth]
    seed: int

    def fill(self, out: Planes, iteration: int, index: int) -> Truth:
        """Draw a picture into `out`. Returns what the network should make of it."""
        rng, options = random.Random(f"{self.seed} {iteration} {index}"), self.options
        truth = self._draw(rng, out)
        if options.blends and rng.random() < 0.5:
            truth = self._blend(rng, rng.choice(options.blends), out, truth)
        if options.blur and rng.random() < 0.25:
            filters.blur(out, _DEFAULT_BLUR if options.blur == 1 else options.blur // 2 * 2 + 1)
        return truth

    def _draw(self, rng: random.Random, out: Planes) -> Truth:
        options, sample = self.options, rng.choice(self.samples)
        framed = self.pictures.framed(sample.picture)
        matrix = self._placement(rng, np.array([framed.shape[1] - 2, framed.shape[0] - 2]))
        matrix[:, 2] += 1  # past the frame
        warp(framed, out, matrix)
        hue = rng.uniform(-options.hue, options.hue)
        colour = hue, random_factor(rng, options.saturation), random_factor(rng, options.exposure)
        if colour != (0, 1, 1):
            filters.change_colour(out, *colour)
        return self.truth_of(sample.class_id)

    def _placement(self, rng: random.Random, size: NDArray[np.int64]) -> NDArray[np.float64]:
        """From a pixel of the row to its place in a picture of that width and height."""
        options, (_, height, width) = self.options, self.shape
        side = max(width, height)
        stretched = size * (random_factor(rng, options.aspect), 1)
        scaled = stretched * (rng.randint(options.min_crop, options.max_crop) / stretched.min())
        shift = [rng.uniform(-slack, slack) for slack in np.maximum(scaled - side, 0) / 2]
        turn = math.radians(rng.uniform(-options.angle, options.angle))
        mirror = -1 if options.flip and rng.random() < 0.5 else 1

        # Corners stay aligned through each resizing, as they do at inference.
        steps = mirror * (side - 1) / max(width - 1, 1), (side - 1) / max(height - 1, 1)
        rotation = np.array([[math.cos(turn), -math.sin(turn)], [math.sin(turn), math.cos(turn)]])
        to_picture = rotation * ((size - 1) / np.maximum(scaled - 1, 1))[:, None]
        linear = to_picture * steps
        start = (size - 1) / 2 + to_picture @ shift - linear @ ((width - 1) / 2, (height - 1) / 2)
        return np.column_stack([linear, start])

    def _blend(self, rng: random.Random, kind: Blend, out: Planes, truth: Truth) -> Truth:
        other = np.empty_like(out)
        if kind == "mixup":
            truth = (truth + self._draw(rng, other)) / 2
            filters.mix(out, 0.5, other, 0.5)
            return truth
        _, height, width = self.shape
        if kind == "cutmix":
            windows = [(_stretch_of(rng, height), _stretch_of(rng, width))]
        else:
            cut_y, cut_x = (round(rng.uniform(0.2, 0.8) * size) for size in (height, width))
            top, bottom = slice(cut_y), slice(cut_y, None)
            left, right = slice(cut_x), slice(cut_x, None)
            windows = [(top, right), (bottom, left), (bottom, right)]
        blended = truth.copy()
        for rows, columns in windows:
            share = out[0, rows, columns].size / out[0].size
            blended += share * (self._draw(rng, other) - truth)
            out[:, rows, columns] = other[:, rows, columns]
        return blended


def _stretch_of(rng: random.Random, size: int) -> slice:
    length = round(rng.uniform(0.3, 0.8) * size)
    start = rng.randint(0, size - length)
    return slice(start, start + length)

"""Darknet's augmentation for detectors: from labelled pictures to the rows of a batch."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from numba_darknet.data import filters
from numba_darknet.data.crop import Crop, Edges, draw_crop
from numba_darknet.data.filters import Planes
from numba_darknet.data.pictures import PictureCache
from numba_darknet.data.resize import resample
from numba_darknet.formats.dataset import Sample

_BACKGROUND_BLUR = 17
_MOST_NOISE = 127
_ROUNDING = 1e-4  # in pixels: a side of exactly one must not fall short by float32's error


@dataclass(frozen=True)
class Augmentation:
    """The cfg keys that shape training pictures. As given here, they change nothing."""

    jitter: float = 0
    resize: float = 1
    letter_box: bool = False
    flip: bool = False
    hue: float = 0
    saturation: float = 1
    exposure: float = 1
    blur: int = 0
    gaussian_noise: float = 0
    mixup: bool = False
    mosaic: bool = False
    mosaic_bound: bool = False
    small_object: bool = False

    @property
    def most_pictures(self) -> int:
        """How many pictures one row can show."""
        return 4 if self.mosaic else 2 if self.mixup else 1


@dataclass(frozen=True)
class _Source:
    framed: NDArray[np.uint8]
    boxes: NDArray[np.float32]
    crop: Crop


class Augmenter:
    """A row depends on the seed, its iteration and its index alone, whichever thread makes it."""

    def __init__(
        self,
        samples: Sequence[Sample],
        pictures: PictureCache,
        options: Augmentation,
        shape: tuple[int, int, int],
        seed: int,
        batch: int | None = None,
    ) -> None:
        """Given the size of a `batch`, the rows' first pictures come in shuffled passes."""
        self.shape, self._batch = shape, batch
        _, self._height, self._width = shape
        self._samples, self._pictures, self._options, self._seed = samples, pictures, options, seed
        self._pixels = np.array([self._width, self._height])

    def fill(self, out: Planes, iteration: int, index: int) -> NDArray[np.float32]:
        """Draw a picture into `out`. Returns its boxes in random order: class, x, y, w, h."""
        rng = random.Random(f"{self._seed} {iteration} {index}")
        combined = rng.random() < 0.5
        first = self._in_turn(iteration, index)
        if combined and self._options.mosaic:
            edges = self._mosaic(rng, out, first)
        else:
            edges = self._render(rng, self._draw_source(rng, first), out)
            if combined and self._options.mixup:
                other = np.empty_like(out)
                edges = np.vstack([edges, self._render(rng, self._draw_source(rng), other)])
                filters.mix(out, 0.5, other, 0.5)
        boxes = self._usable_boxes(edges)
        return boxes[rng.sample(range(len(boxes)), len(boxes))]

    def _in_turn(self, iteration: int, index: int) -> Sample | None:
        if self._batch is None:
            return None
        epoch, position = divmod((iteration - 1) * self._batch + index, len(self._samples))
        return self._samples[int(_shuffled(self._seed, epoch, len(self._samples))[position])]

    def _draw_source(self, rng: random.Random, sample: Sample | None = None) -> _Source:
        options = self._options
        sample = sample or rng.choice(self._samples)
        framed = self._pictures.framed(sample.picture)
        crop = draw_crop(
            rng,
            (framed.shape[1] - 2, framed.shape[0] - 2),
            jitter=options.jitter,
            resize=options.resize,
            flip=options.flip,
            letterbox_to=(self._width, self._height) if options.letter_box else None,
        )
        return _Source(framed, sample.boxes, crop)

    def _render(
        self, rng: random.Random, source: _Source, out: Planes, left: int = 0, top: int = 0
    ) -> Edges:
        """The part of an augmented picture from (left, top) on, and the boxes of all of it."""
        options, crop = self._options, source.crop
        columns = crop.x.positions(self._width)[left : left + out.shape[2]]
        rows = crop.y.positions(self._height)[top : top + out.shape[1]]
        resample(source.framed, out, columns + 1, rows + 1)  # past the frame
        edges = crop.move(source.boxes)

        hue = rng.uniform(-options.hue, options.hue)
        colour = hue, random_factor(rng, options.saturation), random_factor(rng, options.exposure)
        if colour != (0, 1, 1):
            filters.change_colour(out, *colour)
        if options.blur:
            _blur(
                rng, out, options.blur, edges[:, 1:].reshape(-1, 2, 2) * self._pixels - (left, top)
            )
        if options.gaussian_noise and rng.random() < 0.5:
            noise = np.random.default_rng(rng.getrandbits(64)).standard_normal(out.shape, "float32")
            filters.mix(out, 1, noise, min(options.gaussian_noise, _MOST_NOISE) / 255)
        return edges

    def _mosaic(self, rng: random.Random, out: Planes, first: Sample | None) -> Edges:
        cut_x, cut_y = (round(rng.uniform(0.2, 0.8) * size) for size in self._pixels.tolist())
        return np.vstack(
            [
                self._quadrant(rng, out, columns, rows, None if rows[0] or columns[0] else first)
                for rows in (range(cut_y), range(cut_y, self._height))
                for columns in (range(cut_x), range(cut_x, self._width))
                if rows and columns
            ]
        )

    def _quadrant(
        self, rng: random.Random, out: Planes, columns: range, rows: range, sample: Sample | None
    ) -> Edges:
        """Show, unscaled, the corner of a picture that faces the cut."""
        source = self._draw_source(rng, sample)
        x, y = source.crop.x, source.crop.y
        on_left, on_top = columns.start == 0, rows.start == 0
        if rng.random() < 0.5:
            x, y = x.merged(at_end=not on_left), y.merged(at_end=not on_top)
        left = x.corner(self._width, len(columns), at_end=on_left)
        top = y.corner(self._height, len(rows), at_end=on_top)
        part = np.empty((len(out), len(rows), len(columns)), np.float32)
        edges = self._render(rng, _Source(source.framed, source.boxes, Crop(x, y)), part, left, top)
        out[:, rows.start : rows.stop, columns.start : columns.stop] = part

        low, high = np.array([0, 0]), self._pixels
        if self._options.mosaic_bound:
            low, high = np.array([[columns.start, rows.start], [columns.stop, rows.stop]])
        corners = edges[:, 1:].reshape(-1, 2, 2) * self._pixels
        corners = np.clip(corners + np.array([columns.start - left, rows.start - top]), low, high)
        edges[:, 1:] = (corners / self._pixels).reshape(-1, 4)
        shown: Edges = edges[(corners[:, 1] > corners[:, 0]).all(axis=1)]
        return shown

    def _usable_boxes(self, edges: Edges) -> NDArray[np.float32]:
        """Sides below one pixel drop their box, or with small_object are raised to one."""
        low, high = edges[:, 1:3], edges[:, 3:]
        boxes = np.hstack([edges[:, :1], (low + high) / 2, high - low])
        if self._options.small_object:
            boxes[:, 3:] = np.maximum(boxes[:, 3:], 1 / self._pixels)
        large_enough = (boxes[:, 3:] * self._pixels >= 1 - _ROUNDING).all(axis=1)
        return np.asarray(boxes[large_enough], np.float32)


@lru_cache(maxsize=4)
def _shuffled(seed: int, epoch: int, count: int) -> NDArray[np.int64]:
    return np.random.default_rng([seed, epoch]).permutation(count)


def random_factor(rng: random.Random, largest: float) -> float:
    """From 1 to `largest`, or half of the time the inverse."""
    factor = rng.uniform(1, largest)
    return 1 / factor if rng.random() < 0.5 and factor else factor


def _blur(rng: random.Random, picture: Planes, size: int, corners: NDArray[np.float64]) -> None:
    """A third of the time each: nothing, the background, everything. `corners` is in pixels."""
    kind = rng.randrange(3)
    if kind == 0:
        return
    if len(corners):  # the smallest object must stay recognisable
        size = min(size, int((corners[:, 1] - corners[:, 0]).min() / 8))
    if kind == 1 or size == 1:
        sharp = picture.copy()
        filters.blur(picture, _BACKGROUND_BLUR)
        for (left, top), (right, bottom) in np.maximum(corners, 0).round().astype(int):
            picture[:, top:bottom, left:right] = sharp[:, top:bottom, left:right]
    elif size > 1:
        filters.blur(picture, size // 2 * 2 + 1)

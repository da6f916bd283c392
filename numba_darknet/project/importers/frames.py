"""Which picture a tool's coordinates refer to.

The picture may have been scaled since. And a photo that its EXIF data turns was shown upright by
some tools, and as it is stored by others.
"""

import math

import numpy as np

from numba_darknet.errors import Place
from numba_darknet.formats.labels import LEAST_SHARE_INSIDE
from numba_darknet.formats.shapes import Drawing, Frame, Shape
from numba_darknet.project.collection import Boxes
from numba_darknet.project.source import Header, Source

_ASPECT_SLACK = 0.02
_LONGEST_SIDE = 2**31
# For each orientation, whether x and y are mirrored once a quarter turn has swapped them.
_MIRRORED = {2: (1,), 3: (1, 2), 4: (2,), 6: (1,), 7: (1, 2), 8: (2,)}


def swaps_sides(orientation: int) -> bool:
    return orientation >= 5


def turned_upright(boxes: Boxes, orientation: int) -> Boxes:
    """From fractions of the stored picture to those of the upright one."""
    turned = np.array(boxes[:, [0, 2, 1, 4, 3]] if swaps_sides(orientation) else boxes)
    for column in _MIRRORED.get(orientation, ()):
        turned[:, column] = 1 - turned[:, column]
    return turned


def shown_upright(one: Drawing, header: Header) -> bool | None:
    """Whether the tool turned this photo, if its labels tell."""
    (width, height), orientation = header
    if one.upright and orientation != 1:
        return True
    if not swaps_sides(orientation):
        return None
    frames: dict[bool, Frame] = {True: (width, height), False: (height, width)}
    if is_stated(one.size):
        frames = {key: one.size for key, frame in frames.items() if _same_shape(frame, one.size)}
    fitting = [
        key
        for key, frame in frames.items()
        if all(share_inside(shape, frame) >= LEAST_SHARE_INSIDE for shape in one.shapes)
    ]
    return fitting[0] if len(fitting) == 1 else None


def frame_of(source: Source, one: Drawing, shown: Frame, orientation: int) -> Frame | None:
    """The size that the coordinates refer to. The picture may have been scaled since."""
    if not is_stated(one.size):
        return shown
    if _same_shape(one.size, shown):
        return one.size
    swapped = one.size[1], one.size[0]
    if (turned := _same_shape(swapped, shown)) and swaps_sides(orientation):
        return swapped
    if source.choices.trust_boxes and not turned:
        return one.size
    cause = (
        f"the labels are for {one.size[0]:g} x {one.size[1]:g} pixels, but {one.picture.name} has "
        f"{shown[0]} x {shown[1]}: it seems to have been "
        f"{'turned' if turned else 'cropped, padded or stretched'} since."
    )
    fix = "Use the picture that was labelled, or correct the size in the labels."
    more = "" if turned else " If it was only stretched, add --trust-boxes."
    source.skip(one.picture, Place(one.labels).error(cause, fix + more))
    return None


def share_inside(shape: Shape, frame: Frame) -> float:
    """Of its width or its height, whichever loses more."""
    left, top, right, bottom = shape.corners
    if not all(map(math.isfinite, shape.corners)) or right < left or bottom < top:
        return 0
    spans = (left, right, frame[0]), (top, bottom, frame[1])
    return min((min(b, end) - max(a, 0)) / (b - a) if b > a else 1 for a, b, end in spans)


def is_stated(size: Frame) -> bool:
    return all(1 <= side <= _LONGEST_SIDE for side in size)


def _same_shape(a: Frame, b: Frame) -> bool:
    return abs(a[0] * b[1] / (a[1] * b[0]) - 1) <= _ASPECT_SLACK

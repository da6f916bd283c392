"""Where labels go, so that they cover neither each other nor the objects."""

from collections.abc import Sequence

import numpy as np

Rectangle = tuple[int, int, int, int]  # left, top, right, bottom; the last two are outside it
Size = tuple[int, int]

_MOST_HIDDEN = 0.25  # of any box, by all labels together


class LabelLayout:
    def __init__(self, boxes: Sequence[Rectangle], picture: Size) -> None:
        self._boxes, self._picture = boxes, picture
        self._edges = np.array(boxes, np.int64).reshape(-1, 4).T
        # The pixels of each box that labels may still cover.
        self._room = [_MOST_HIDDEN * _shared_area(box, box) for box in boxes]
        self._taken: list[Rectangle] = []
        self._taken_edges = np.full_like(self._edges, -(2**40))  # far away until they are used

    def place(self, index: int, size: Size) -> Rectangle | None:
        """Takes the first free spot on the edge of that box, if there is one."""
        box, (width, height) = self._boxes[index], size
        if width > self._picture[0] or height > self._picture[1]:
            return None
        left, top, right, bottom = box
        reach = left - width, top - height, right + width, bottom + height
        labels = [self._taken[i] for i in _touching(self._taken_edges, reach)]
        near = _touching(self._edges, reach)
        rows = [top - height, top, bottom, bottom - height]
        rows += [y for y in (top + height, top + 2 * height) if y + height <= bottom]
        for y in rows:
            for x in left, right - width:
                inside_x = max(0, min(x, self._picture[0] - width))
                inside_y = max(0, min(y, self._picture[1] - height))
                spot = inside_x, inside_y, inside_x + width, inside_y + height
                if any(_shared_area(spot, label) for label in labels):
                    continue
                if all(_shared_area(spot, self._boxes[i]) <= self._room[i] for i in near):
                    for i in near:
                        self._room[i] -= _shared_area(spot, self._boxes[i])
                    self._taken_edges[:, len(self._taken)] = spot
                    self._taken.append(spot)
                    return spot
        return None

    def emptiest_corner(self, size: Size) -> Rectangle:
        (width, height), (right, bottom) = size, self._picture
        spots = [
            (x, y, x + width, y + height) for y in (0, bottom - height) for x in (0, right - width)
        ]

        def harm(spot: Rectangle) -> int:
            return len(_touching(self._edges, spot)) + len(_touching(self._taken_edges, spot))

        return min(spots, key=harm)


def _touching(edges: np.ndarray, area: Rectangle) -> list[int]:
    left, top, right, bottom = edges
    touches = (left < area[2]) & (top < area[3]) & (right > area[0]) & (bottom > area[1])
    return list(touches.nonzero()[0].tolist())


def _shared_area(a: Rectangle, b: Rectangle) -> int:
    width, height = min(a[2], b[2]) - max(a[0], b[0]), min(a[3], b[3]) - max(a[1], b[1])
    return width * height if width > 0 and height > 0 else 0

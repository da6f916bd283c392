"""Photos that their EXIF data turns: some labelling tools showed them upright, others as stored."""

import numpy as np

from numba_darknet.project.collection import Boxes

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

"""Cutting a .weights file after a layer."""

from collections.abc import Sequence
from itertools import accumulate
from pathlib import Path

import numpy as np

from numba_darknet.errors import Place
from numba_darknet.formats import limits
from numba_darknet.formats.files import atomic_write, open_input
from numba_darknet.formats.sniff import HEAD_BYTES
from numba_darknet.formats.weights import (
    HEADER_BYTES,
    VERSION,
    LayerArrays,
    header_sizes,
    read_layer,
)

_GATED = "[gru]", "[lstm]"  # the file's version tells the order of their arrays


def write_backbone(source: Path, target: Path, layers: Sequence[LayerArrays], count: int) -> int:
    """Copies the layers before index `count`, with `seen` = 0. Returns the bytes written.

    The rest of the file need not fit `layers`: it may have been trained on other classes.
    """
    place = Place(source)
    kept = [layer for layer in layers if layer.index < count]
    needed, ends = sum(layer.nbytes for layer in kept), list(accumulate(x.nbytes for x in layers))
    with open_input(source, "a Darknet .weights file") as (file, size):
        head = file.read(HEAD_BYTES)
        headers, of_2015 = header_sizes(head, place)
        header = next((header for header in headers if size - header in ends), headers[0])
        if size < header + needed:
            raise place.error(
                f"layers 0 to {count - 1} need {header + needed} bytes, but the file has {size}.",
                "Keep fewer layers, or give the cfg that these weights were trained with.",
            )
        limits.WEIGHTS_BYTES.check(size, place)
        if size - header not in ends:
            place.warn(
                f"the cfg needs {header + ends[-1]} bytes, but the file has {size}. The backbone "
                f"is right only if the weights were trained with these layers 0 to {count - 1}."
            )
        start = VERSION.ljust(HEADER_BYTES, b"\0")
        if of_2015:  # its version says that its connected layers are transposed
            start = head[: len(VERSION)].ljust(HEADER_BYTES, b"\0")
        elif any(layer.title.startswith(_GATED) for layer in kept):
            start = head[: len(VERSION)].ljust(header, b"\0")
        file.seek(header)
        with atomic_write(target, marked=True) as out:
            out.write(start)
            for layer in kept:
                values = np.empty(layer.nbytes // 4, np.float32)
                read_layer(file, LayerArrays(layer.index, layer.title, [values]), place)
                out.write(values.data)
    return len(start) + needed

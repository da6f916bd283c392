"""Checks on what callers hand to the Python interface."""

import operator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from numba_darknet.errors import Place
from numba_darknet.graph.layer import Shape


def whole_number(name: str, value: Any, least: int, most: int = 2**31 - 1) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        number = least - 1
    if not least <= number <= most:
        raise Place(name).error(
            f"{value!r} will not do.", f"Give a whole number, {least} to {most}."
        )
    return number


def fraction(name: str, value: Any) -> float:
    if not isinstance(value, int | float | np.number) or not 0 <= float(value) <= 1:
        raise Place(name).error(f"{value!r} will not do.", "Give a number from 0 to 1.")
    return float(value)


def input_size(size: tuple[int, int] | None) -> tuple[int, int] | None:
    if size is None:
        return None
    if np.shape(size) != (2,):
        raise Place("size").error(f"{size!r} will not do.", "Give (width, height).")
    return whole_number("size", size[0], 1), whole_number("size", size[1], 1)


def real_array(name: str, values: ArrayLike) -> NDArray[np.float32]:
    try:
        return np.ascontiguousarray(values, np.float32)
    except (TypeError, ValueError) as error:
        raise Place(name).error(f"it is no array of numbers ({error}).", "Give one.") from None


def input_rows(x: ArrayLike, shape: Shape) -> NDArray[np.float32]:
    """`x` as contiguous float32, if it is (N, C, H, W), or (N, C) where a map is one pixel."""
    if getattr(x, "dtype", None) == np.uint8:
        raise Place("x").error("it holds bytes.", "Give float32 values; pixels go from 0 to 1.")
    rows = real_array("x", x)
    if rows.shape[1:] != shape and not (rows.shape[1:] == (shape.size,) and shape.size == shape.c):
        raise Place("x").error(
            f"its shape is {rows.shape}, but the network takes "
            f"(N, {shape.c}, {shape.h}, {shape.w}).",
            "Give a batch with the channels first, at the network's width and height.",
        )
    return rows

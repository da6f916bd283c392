"""IMAGE: planar float pictures behind a C pointer, and the ways to fill and resize them."""

import ctypes
import math
import os
from ctypes import POINTER, Structure, c_float, c_int
from typing import Any

import numpy as np
from numpy.typing import NDArray

from numba_darknet.compat._bilinear import sample_planes
from numba_darknet.data.resize import corners_aligned, fit, letterbox_window
from numba_darknet.errors import Place
from numba_darknet.formats.files import StrPath
from numba_darknet.formats.pictures import read_picture
from numba_darknet.inference.arguments import whole_number

Planes = NDArray[np.float32]


class IMAGE(Structure):
    """`data` points at `c` planes of `h` x `w` values from 0 to 1."""

    _fields_ = (("w", c_int), ("h", c_int), ("c", c_int), ("data", POINTER(c_float)))

    def __setattr__(self, name: str, value: Any) -> None:
        # NumPy ties its array to the pointer object, which a field does not keep alive.
        if name == "data":
            super().__setattr__("_pointer", value)
        super().__setattr__(name, value)


def make_image(w: int, h: int, c: int) -> IMAGE:
    """A black picture."""
    shape = whole_number("c", c, 1), whole_number("h", h, 1), whole_number("w", w, 1)
    return image_of(np.zeros(shape, np.float32))


def load_image(path: StrPath | bytes, w: int = 0, h: int = 0) -> IMAGE:
    """A file as RGB, stretched to `w` x `h` unless they are 0."""
    picture = read_picture(os.fsdecode(path))
    image = make_image(w, h, 3) if w and h else make_image(picture.shape[1], len(picture), 3)
    fit(picture, planes_of(image), letterbox=False)
    return image


def array_to_image(arr: NDArray[Any]) -> tuple[IMAGE, Planes]:
    """From (H, W, C) values up to 255: an IMAGE, and the planes that it points at."""
    if np.ndim(arr) != 3:
        raise Place("arr").error(
            f"its shape is {np.shape(arr)}.", "Give (height, width, channels)."
        )
    planes = np.ascontiguousarray(np.transpose(arr, (2, 0, 1)), np.float32) / np.float32(255)
    return image_of(planes), planes


def copy_image_from_bytes(image: IMAGE, data: Any) -> None:
    """Fills `image` from interleaved bytes of its own size, as `rgb_array.tobytes()` gives them."""
    planes = planes_of(image)
    if isinstance(data, ctypes.c_char_p | ctypes.c_void_p | ctypes._Pointer):  # noqa: SLF001
        pixels = array_at("data", data, (planes.size,), np.uint8)
    else:
        pixels = np.frombuffer(data.tobytes() if isinstance(data, np.ndarray) else data, np.uint8)
    if pixels.size != planes.size:
        raise Place("data").error(
            f"it has {pixels.size} bytes, but an image of {image.w} x {image.h} x {image.c} "
            f"takes {planes.size}.",
            "Resize the frame to the image's width and height first, and keep it uint8.",
        )
    fit(pixels.reshape(image.h, image.w, image.c), planes, letterbox=False)


def letterbox_image(image: IMAGE, w: int, h: int) -> IMAGE:
    """A new picture of that size, with this one undistorted in its middle and grey around it."""
    size = whole_number("w", w, 1), whole_number("h", h, 1)
    return image_of(letterboxed(planes_of(image), *size))


def rgbgr_image(image: IMAGE) -> None:
    """Swaps red and blue."""
    planes = planes_of(image)
    planes[:3] = planes[2::-1].copy()


def free_image(image: IMAGE) -> None:
    """Python frees the pixels with the last reference, so a freed image is still safe to use."""


def image_of(planes: Planes) -> IMAGE:
    channels, height, width = planes.shape
    return IMAGE(width, height, channels, planes.ctypes.data_as(POINTER(c_float)))


def planes_of(image: IMAGE, count: int = 1) -> Planes:
    """A view of its pixels, or of those of `count` pictures that lie one after another."""
    if not isinstance(image, IMAGE):
        raise Place("image").error(
            f"a {type(image).__name__} is not an IMAGE.",
            "Use load_image, or make_image and copy_image_from_bytes.",
        )
    pointer = getattr(image, "_pointer", image.data)
    return array_at("image", pointer, (count * image.c, image.h, image.w), np.float32)


def array_at(name: str, pointer: Any, shape: tuple[int, ...], dtype: type[Any]) -> NDArray[Any]:
    """A view of C memory. Its size and type are checked, if the pointer knows its array."""
    address, size = ctypes.cast(pointer, ctypes.c_void_p).value, math.prod(shape)
    if not address or min(shape) < 1:
        raise Place(name).error("it holds no values.", "Give it a size, and memory of that size.")
    owner = getattr(pointer, "_arr", None)
    if isinstance(pointer, ctypes.Array):
        owner = np.ctypeslib.as_array(pointer)
    if owner is not None and (owner.size < size or owner.dtype != dtype or not owner.flags.forc):
        raise Place(name).error(
            f"it points at {owner.size} {owner.dtype} values, but {size} contiguous "
            f"{np.dtype(dtype)} values are needed.",
            "Check the array's type, its size and the number of pictures.",
        )
    memory = (ctypes.c_char * (size * np.dtype(dtype).itemsize)).from_address(address)
    return np.frombuffer(memoryview(memory), dtype).reshape(shape)


def stretched(planes: Planes, w: int, h: int) -> Planes:
    _, height, width = planes.shape
    if (width, height) == (w, h):
        return planes
    return sample_planes(planes, *corners_aligned((width, height), (w, h)))


def letterboxed(planes: Planes, w: int, h: int) -> Planes:
    channels, height, width = planes.shape
    canvas = np.empty((channels, h, w), np.float32)
    window = letterbox_window(canvas, (width, height))
    window[...] = stretched(planes, window.shape[2], window.shape[1])
    return canvas

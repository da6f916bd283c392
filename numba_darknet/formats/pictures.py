"""The one reader of pictures: upright, eight bits deep, in the network's channels."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from numba_darknet.errors import DarknetError, Place
from numba_darknet.formats import limits
from numba_darknet.formats.decoders import JPEG_FORMATS, load_image, open_image
from numba_darknet.formats.files import StrPath, open_input
from numba_darknet.formats.padded_pixels import decode_padded, is_padded
from numba_darknet.formats.sniff import HEAD_BYTES, refuse_other_kinds
from numba_darknet.formats.sources import find_pictures

__all__ = ["Picture", "find_pictures", "picture_size", "read_picture"]

Picture = StrPath | Image.Image | NDArray[np.uint8]

_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_NEARLY_BLACK = 32
_STRIP_PIXELS = 80_000
_WEBP_HEADER_BYTES = 30
# `ImageOps.exif_transpose` also rewrites the EXIF data, and fails on any tag of the wrong type.
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def read_picture(source: Picture, channels: int = 3, *, padded: bool = False) -> NDArray[np.uint8]:
    """Contiguous (H, W, channels) pixels. An array that is already so is returned as it is.

    With `padded`, RGB pixels may lie four bytes apart instead, which `fit` takes without a copy.
    """
    if channels not in _MODES:
        raise DarknetError(
            f"A picture cannot be given {channels} channels.\n"
            "Set channels to 1, 3 or 4 in the cfg, or pass your own array to forward()."
        )
    if isinstance(source, np.ndarray):
        is_ready = padded and channels == 3 and source.size and is_padded(source)
        return source if is_ready else _from_array(source, channels)
    if isinstance(source, Image.Image):
        return _decode(source, channels, Place(getattr(source, "filename", "") or "image"))
    if isinstance(source, str | os.PathLike):
        with _opened(Path(source)) as image:
            if padded and channels == 3 and image.format in JPEG_FORMATS:
                pixels = decode_padded(image, _orientation(image))
                if pixels is not None:
                    return pixels
            pixels = _decode(image, channels, Place(Path(source)))
            _warn_of_further_frames(image, Place(Path(source)))
            return pixels
    raise Place("image").error(
        f"a {type(source).__name__} is not a picture.",
        "Pass a path, a PIL.Image or an RGB uint8 array of shape (height, width, 3).",
    )


def picture_size(path: Path) -> tuple[int, int]:
    """The upright picture's width and height, from its header."""
    return picture_header(path)[0]


def picture_header(path: Path) -> tuple[tuple[int, int], int]:
    """The upright size, and the EXIF orientation: 1 if the picture is stored upright."""
    with _opened(path) as image:
        # To look for EXIF data that the header does not announce, Pillow would decode a PNG.
        known = image.format != "PNG" or "exif" in image.info
        orientation = found if known and (found := _orientation(image)) in _UPRIGHT else 1
        # Pillow gives a TIFF's size upright by itself.
        turned = orientation >= 5 and image.format != "TIFF"
        return (image.height, image.width) if turned else image.size, orientation


def _from_array(array: NDArray[Any], channels: int) -> NDArray[np.uint8]:
    pixels = array[..., None] if array.ndim == 2 else array
    if array.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[2] > 4 or not array.size:
        raise Place("image").error(
            f"a {array.dtype} array of shape {array.shape} is not a picture.",
            "Pass RGB values from 0 to 255 as uint8, in the shape (height, width, 3).",
        )
    if pixels.shape[2] == channels:
        return np.ascontiguousarray(pixels)
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    return _decode(image, channels, Place("image"))


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    place = Place(path)
    with open_input(path, "a picture") as (file, size):
        if not size:
            raise place.error("the file is empty.", "Replace it or leave it out.")
        _check_webp_canvas(file.read(_WEBP_HEADER_BYTES), place)
        try:
            image = open_image(file)
        except UnidentifiedImageError:
            file.seek(0)
            refuse_other_kinds(file.read(HEAD_BYTES), place, "a picture")
            raise place.error(
                "this is not a picture, or its header is damaged.",
                "Replace it with a JPEG, PNG, BMP, TIFF or WebP file, or leave it out.",
            ) from None
        except Exception as error:
            raise _damaged(place, error) from None
        limits.PICTURE_PIXELS.check(image.width * image.height, place)
        yield image


def _check_webp_canvas(head: bytes, place: Place) -> None:
    """Pillow allocates a WebP's canvas as it opens the file."""
    if head[8:16] == b"WEBPVP8X":
        width, height = (1 + int.from_bytes(head[at : at + 3], "little") for at in (24, 27))
        limits.PICTURE_PIXELS.check(width * height, place)


def _decode(image: Image.Image, channels: int, place: Place) -> NDArray[np.uint8]:
    limits.PICTURE_PIXELS.check(image.width * image.height, place)
    if not image.width or not image.height:
        raise place.error("the picture has no pixels.", "Replace it or leave it out.")
    # Pillow narrows 16-bit colour by itself; only the undecoded tiles tell the depth.
    deep = any(";16" in str(tile[3]) for tile in getattr(image, "tile", ()))
    try:
        image = load_image(image)
        turn = _UPRIGHT.get(_orientation(image))
        if image.mode == "F" or image.mode.startswith("I"):
            image, deep = _to_eight_bits(image, place), True
        if image.mode in ("P", "PA", "RGBa"):
            image = image.convert("RGBA")
        if image.mode != _MODES[channels]:
            image = image.convert(_MODES[channels])
    except DarknetError:
        raise
    except Exception as error:  # decoders raise all kinds on a damaged file
        raise _damaged(place, error) from None
    if turn is not None:
        image = image.transpose(turn)
    pixels = _copied(image, channels)
    if deep and pixels[..., :3].max() < _NEARLY_BLACK:
        place.warn(
            "this 16-bit picture is nearly black when scaled by its full range; "
            "stretch its values to 0..65535."
        )
    return pixels


def _copied(image: Image.Image, channels: int) -> NDArray[np.uint8]:
    """In strips: `np.array` makes two more whole copies, whose pages cost as much as decoding."""
    pixels = np.empty((image.height, image.width, channels), np.uint8)
    rows = min(-(-_STRIP_PIXELS // image.width), image.height)
    strip = Image.new(image.mode, (image.width, rows))
    for top in range(0, image.height, rows):
        strip.paste(image, (0, -top))
        part = pixels[top : top + rows].reshape(-1)
        part[:] = np.frombuffer(strip.tobytes(), np.uint8, part.size)
    return pixels


def _warn_of_further_frames(image: Image.Image, place: Place) -> None:
    has_more = False
    with suppress(Exception):  # the first frame is whole, whatever follows
        # What a camera adds to a JPEG is a preview or a depth map.
        has_more = image.format != "MPO" and getattr(image, "is_animated", False)
    if has_more:
        place.warn("only the first of its frames or pages is read.")


def _orientation(image: Image.Image) -> int:
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # viewers show a picture with broken EXIF data as it is stored
        return 1


def _to_eight_bits(image: Image.Image, place: Place) -> Image.Image:
    values = np.asarray(image)
    full = 1 if image.mode == "F" else 65535
    if not 0 <= values.min() <= values.max() <= full:
        raise place.error(
            f"its values run from {values.min()} to {values.max()}, outside 0 to {full}.",
            "Convert it to 8 or 16 bits per channel.",
        )
    return Image.fromarray(np.rint(values * np.float32(255 / full)).astype(np.uint8))


def _damaged(place: Place, error: Exception) -> DarknetError:
    if isinstance(error, MemoryError):
        return place.error("there is not enough memory to decode it.", "Scale it down first.")
    if isinstance(error, Image.DecompressionBombError):
        return place.error(
            "Pillow refuses a WebP or GIF that is over twice its Image.MAX_IMAGE_PIXELS.",
            "Scale it down, or convert it to JPEG or PNG.",
        )
    return place.error(
        f"the picture is truncated or damaged ({error}).", "Replace it or leave it out."
    )

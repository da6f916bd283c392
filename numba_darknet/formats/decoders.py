"""Pillow's decoders, under our rules and without touching its process-wide settings."""

import struct
from contextlib import suppress
from typing import IO, Any

from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from numba_darknet.formats.jpeg_end import decode_unended

# Raster formats only: for some others Pillow would start an outside program.
_FORMATS = ("JPEG", "PNG", "BMP", "PPM", "GIF", "TIFF", "WEBP", "JPEG2000")
JPEG_FORMATS = "JPEG", "MPO"


def open_image(file: IO[bytes]) -> Image.Image:
    """As `Image.open`, but the caller checks the size, in place of `Image.MAX_IMAGE_PIXELS`."""
    file.seek(0)
    head = file.read(16)
    Image.preinit()
    for kind in _FORMATS:
        if kind not in Image.OPEN:
            Image.init()
        factory, accepts = Image.OPEN.get(kind, (None, None))
        if factory and accepts and accepts(head) is True:
            file.seek(0)
            try:
                return factory(file, "")
            except (SyntaxError, IndexError, TypeError, struct.error):
                break
    raise UnidentifiedImageError


def load_image(image: Image.Image) -> Image.Image:
    """The image with all its pixels, whatever `ImageFile.LOAD_TRUNCATED_IMAGES` says."""
    if not isinstance(image, ImageFile.ImageFile) or not image.tile or not (file := image.fp):
        image.load()
        return image
    if image.format == "TIFF" and image.width * image.height > (Image.MAX_IMAGE_PIXELS or 2**63):
        # Pillow checks its limit again as it allocates a TIFF, in the size before any turn.
        tags = image.getexif()
        size = tags[ExifTags.Base.ImageWidth], tags[ExifTags.Base.ImageLength]
        image.im = Image.new(image.mode, size, None).im
    read = file.read if image.format in JPEG_FORMATS else getattr(image, "load_read", file.read)

    def read_or_fail(count: int) -> Any:
        with suppress(IndexError, struct.error):
            if data := read(count):
                return data
        raise OSError("image file is truncated")

    if ImageFile.LOAD_TRUNCATED_IMAGES:
        vars(image)["load_read"] = read_or_fail
    try:
        image.load()
    except OSError:
        if image.format in JPEG_FORMATS and not file.closed and not image.tell():
            file.seek(0)
            if whole := decode_unended(file.read()):
                return whole
        raise
    finally:
        vars(image).pop("load_read", None)
    return image

"""Drawing detections on a picture."""

import colorsys
import math
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache, partial
from typing import overload

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from numba_darknet.errors import Place
from numba_darknet.formats.files import StrPath
from numba_darknet.formats.names import is_hidden
from numba_darknet.formats.pictures import Picture, read_picture
from numba_darknet.postprocess.results import Detection
from numba_darknet.system.forking import no_fork

Rectangle = tuple[int, int, int, int]  # left, top, right, bottom; the last two are outside it
Colour = tuple[int, int, int]
Font = ImageFont.FreeTypeFont | ImageFont.ImageFont

_SMALLEST_TEXT = 11
_MOST_ARRANGED = 200  # past this many labels none is legible, wherever it goes
# Tried for names with letters that Pillow's own font lacks.
_SYSTEM_FONTS = (
    "DejaVuSans.ttf",
    "arial.ttf",
    "Arial Unicode.ttf",
    "NotoSansCJK-Regular.ttc",
    "msyh.ttc",
)


@overload
def draw(
    image: NDArray[np.uint8], detections: Iterable[Detection], *, confidences: bool = ...
) -> NDArray[np.uint8]: ...
@overload
def draw(
    image: StrPath | Image.Image, detections: Iterable[Detection], *, confidences: bool = ...
) -> Image.Image: ...
def draw(
    image: Picture, detections: Iterable[Detection], *, confidences: bool = True
) -> Image.Image | NDArray[np.uint8]:
    """An RGB copy of the picture, with a box and a label for each detection.

    An array gives an array, and a path or a PIL image gives a PIL image.
    """
    found = list(detections) if isinstance(detections, Iterable) else None
    if found is None or not all(isinstance(one, Detection) for one in found):
        raise Place("detections").error(
            "it is not a list of Detections.", "Give what detect() returned for this one picture."
        )
    pixels = _drawn(image, found, confidences)
    return pixels if isinstance(image, np.ndarray) else Image.fromarray(pixels)


def draw_detections(
    picture: Picture, detections: Sequence[Detection], *, confidences: bool = True
) -> Image.Image:
    """As `draw`, but always a PIL image."""
    return Image.fromarray(_drawn(picture, detections, confidences))


@no_fork
def _drawn(
    picture: Picture, detections: Sequence[Detection], confidences: bool
) -> NDArray[np.uint8]:
    pixels = read_picture(picture).copy()
    height, width, _ = pixels.shape
    scale = math.sqrt(width * height)
    line, text_size = max(1, round(scale / 280)), max(_SMALLEST_TEXT, round(scale / 42))
    best_first = sorted(detections, key=lambda detection: -detection.confidence)
    shown = [
        (detection, box)
        for detection in best_first
        if not is_hidden(detection.name) and (box := _visible_part(detection, (width, height)))
    ]
    # Many boxes have the same label, which is then made and kept only once.
    label_of = cache(partial(_label, size=text_size, room=width))
    labels, taken = [], list[Rectangle]()
    for detection, box in shown:
        share = f": {detection.confidence:.0%}" if confidences else ""
        labels.append(label := label_of(detection.class_id, detection.name, share))
        avoided = taken if len(taken) < _MOST_ARRANGED else []
        taken.append(_place_label(box, (label.shape[1], len(label)), (width, height), avoided))
    # Labels go over boxes, and the more confident over the less.
    for detection, (left, top, right, bottom) in reversed(shown):
        area, colour = pixels[top:bottom, left:right], _shades(detection.class_id)[0]
        area[:line] = area[-line:] = area[:, :line] = area[:, -line:] = colour
    for (left, top, right, bottom), label in zip(taken[::-1], labels[::-1], strict=True):
        area = pixels[top:bottom, left:right]
        area[...] = label[: len(area), : area.shape[1]]
    return pixels


def _label(class_id: int, name: str, share: str, size: int, room: int) -> NDArray[np.uint8]:
    """The label's pixels. A name too long for the `room` is shortened."""
    name, font = legible_name(name, size)
    text = name = name or str(class_id)
    pad = max(2, size // 5)
    margin = np.zeros((size + pad, pad), np.uint8)
    confidence = _ink(share, font, len(margin))
    room -= 2 * pad + confidence.shape[1]
    while len(name) > 3 and _length(text, font) > room:
        name = name[: len(name) * 9 // 10]
        text = f"{name}..."
    ink = np.hstack([margin, _ink(text, font, len(margin)), confidence, margin])
    return _shades(class_id).take(ink, axis=0)


@lru_cache(maxsize=512)
def _ink(text: str, font: Font, height: int) -> NDArray[np.uint8]:
    """Setting text takes longer than all other drawing, and the same words come back."""
    mask = Image.new("L", (_length(text, font), height))
    ImageDraw.Draw(mask).text((0, height / 2), text, fill=255, font=font, anchor="lm")
    return np.asarray(mask).reshape(height, mask.width)


@lru_cache(maxsize=1024)
def _length(text: str, font: Font) -> int:
    return math.ceil(font.getlength(text))


@lru_cache(maxsize=1024)
def _shades(class_id: int) -> NDArray[np.uint8]:
    """The 256 steps from a class's colour to that of the text on it."""
    colour = class_colour(class_id)
    return np.linspace(colour, _text_colour(colour), 256).round().astype(np.uint8)


def class_colour(class_id: int) -> Colour:
    """Steps of the golden ratio round the colour wheel keep neighbouring classes far apart."""
    red, green, blue = colorsys.hsv_to_rgb((0.13 + class_id * 0.618034) % 1, 0.85, 1)
    return round(255 * red), round(255 * green), round(255 * blue)


def _text_colour(colour: Colour) -> Colour:
    """Black or white, whichever has more contrast by WCAG's formula."""
    red, green, blue = ((value / 255) ** 2.2 for value in colour)
    return (0, 0, 0) if 0.2126 * red + 0.7152 * green + 0.0722 * blue > 0.18 else (255, 255, 255)


def _visible_part(detection: Detection, size: tuple[int, int]) -> Rectangle | None:
    (left, top, right, bottom), (width, height) = detection.xyxy, size
    if not (left < width and top < height and right > 0 and bottom > 0):
        return None
    left, top = math.floor(max(left, 0)), math.floor(max(top, 0))
    right, bottom = math.ceil(min(right, width)), math.ceil(min(bottom, height))
    return left, top, max(right, left + 1), max(bottom, top + 1)


def _place_label(
    box: Rectangle, size: tuple[int, int], picture: tuple[int, int], taken: list[Rectangle]
) -> Rectangle:
    """The first spot on the box's edge that is free, else the least covered."""
    (left, top, right, bottom), (width, height) = box, size
    rows = [top - height, top, bottom, bottom - height]
    rows += [y for y in (top + height, top + 2 * height) if y + height <= bottom]
    spots = []
    for y in rows:
        for x in (left, right - width):
            inside_x = max(0, min(x, picture[0] - width))
            inside_y = max(0, min(y, picture[1] - height))
            spot = inside_x, inside_y, inside_x + width, inside_y + height
            covered = sum(_shared_area(spot, other) for other in taken)
            if not covered:
                return spot
            spots.append((covered, spot))
    return min(spots)[1]


def _shared_area(a: Rectangle, b: Rectangle) -> int:
    width, height = min(a[2], b[2]) - max(a[0], b[0]), min(a[3], b[3]) - max(a[1], b[1])
    return width * height if width > 0 and height > 0 else 0


@lru_cache(maxsize=1024)
def legible_name(name: str, size: int) -> tuple[str, Font]:
    """The name in a font that has its letters; else without accents; else empty."""
    name = " ".join(name.split())[:100]
    for file in (None, *_SYSTEM_FONTS):
        font = _font(file, size)
        if font and _has_letters(font, name):
            return name, font
    plain = "".join(c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    return plain if plain.isascii() else "", ImageFont.load_default(size)


@lru_cache(maxsize=64)
def _font(file: str | None, size: int) -> Font | None:
    try:
        return ImageFont.truetype(file, size) if file else ImageFont.load_default(size)
    except OSError:
        return None


def _has_letters(font: Font, text: str) -> bool:
    def look(letter: str) -> tuple[object, bytes]:
        return font.getbbox(letter), bytes(font.getmask(letter))

    return all(letter.isascii() or look(letter) != look("\uffff") for letter in set(text))

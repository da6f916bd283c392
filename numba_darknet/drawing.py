"""Drawing detections on a picture."""

import colorsys
import math
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

from PIL import Image, ImageDraw, ImageFont

from numba_darknet.formats.names import is_hidden
from numba_darknet.formats.pictures import Picture, read_picture
from numba_darknet.results import Detection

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


def draw_detections(
    picture: Picture, detections: Sequence[Detection], *, confidences: bool = True
) -> Image.Image:
    """A new RGB picture with a box and a label for each detection."""
    image = Image.fromarray(read_picture(picture))
    canvas = ImageDraw.Draw(image)
    scale = math.sqrt(image.width * image.height)
    line, text_size = max(1, round(scale / 280)), max(_SMALLEST_TEXT, round(scale / 42))
    best_first = sorted(detections, key=lambda detection: -detection.confidence)
    shown = [
        (detection, box)
        for detection in best_first
        if not is_hidden(detection.name) and (box := _visible_part(detection, image.size))
    ]
    labels = []
    taken: list[Rectangle] = []
    pad = max(2, text_size // 5)
    for detection, box in shown:
        name, font = legible_name(detection.name, text_size)
        name = name or str(detection.class_id)
        confidence = f": {detection.confidence:.0%}" if confidences else ""
        text = _shortened(name, confidence, font, image.width - 2 * pad)
        size = math.ceil(font.getlength(text)) + 2 * pad, text_size + pad
        tag = _place_label(box, size, image.size, taken if len(taken) < _MOST_ARRANGED else [])
        taken.append(tag)
        labels.append((tag, text, font, class_colour(detection.class_id)))
    # Labels go over boxes, and the more confident over the less.
    for detection, box in reversed(shown):
        canvas.rectangle(_inclusive(box), outline=class_colour(detection.class_id), width=line)
    for tag, text, font, colour in reversed(labels):
        canvas.rectangle(_inclusive(tag), fill=colour)
        middle = tag[0] + pad, (tag[1] + tag[3]) / 2
        canvas.text(middle, text, fill=_ink_for(colour), font=font, anchor="lm")
    return image


def class_colour(class_id: int) -> Colour:
    """Steps of the golden ratio round the colour wheel keep neighbouring classes far apart."""
    red, green, blue = colorsys.hsv_to_rgb((0.13 + class_id * 0.618034) % 1, 0.85, 1)
    return round(255 * red), round(255 * green), round(255 * blue)


def _ink_for(colour: Colour) -> str:
    """Black or white, whichever has more contrast by WCAG's formula."""
    red, green, blue = ((value / 255) ** 2.2 for value in colour)
    return "black" if 0.2126 * red + 0.7152 * green + 0.0722 * blue > 0.18 else "white"


def _visible_part(detection: Detection, size: tuple[int, int]) -> Rectangle | None:
    (left, top, right, bottom), (width, height) = detection.xyxy, size
    if not (left < width and top < height and right > 0 and bottom > 0):
        return None
    left, top = math.floor(max(left, 0)), math.floor(max(top, 0))
    right, bottom = math.ceil(min(right, width)), math.ceil(min(bottom, height))
    return left, top, max(right, left + 1), max(bottom, top + 1)


def _inclusive(rectangle: Rectangle) -> Rectangle:
    left, top, right, bottom = rectangle
    return left, top, right - 1, bottom - 1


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


def _shortened(name: str, confidence: str, font: Font, room: int) -> str:
    text = name + confidence
    while len(name) > 3 and font.getlength(text) > room:
        name = name[: len(name) * 9 // 10]
        text = f"{name}...{confidence}"
    return text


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

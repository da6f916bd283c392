"""Drawing detections on a picture."""

import colorsys
import math
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, lru_cache, partial
from typing import overload

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from numba_darknet.formats.files import StrPath
from numba_darknet.formats.names import is_hidden
from numba_darknet.formats.pictures import Picture, read_picture
from numba_darknet.plots.label_layout import LabelLayout, Rectangle
from numba_darknet.postprocess.results import Detection, detection_list
from numba_darknet.system.forking import no_fork

Trails = Mapping[int, Sequence[tuple[float, float]]]
Colour = tuple[int, int, int]
Font = ImageFont.FreeTypeFont | ImageFont.ImageFont

_SMALLEST_TEXT = 11
_SMALLEST_SHARE = 1 / 200  # of a large picture's size, so that text is legible at a modest zoom
_MOST_LABELS = 2000  # the best detections get them
_LABELS_SHARE = 0.08  # of the picture, for all labels together
_FEW_LABELS_PIXELS = 5000  # which even a small picture can spare
_FORMS = 4
_LEGEND_SHARE = 1 / 4  # of the picture's width and height, at most
_BLACK, _WHITE = (0, 0, 0), (255, 255, 255)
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
    image: NDArray[np.uint8],
    detections: Iterable[Detection],
    *,
    confidences: bool = ...,
    trails: Trails | None = ...,
    line: Sequence[float] | None = ...,
) -> NDArray[np.uint8]: ...
@overload
def draw(
    image: StrPath | Image.Image,
    detections: Iterable[Detection],
    *,
    confidences: bool = ...,
    trails: Trails | None = ...,
    line: Sequence[float] | None = ...,
) -> Image.Image: ...
def draw(
    image: Picture,
    detections: Iterable[Detection],
    *,
    confidences: bool = True,
    trails: Trails | None = None,
    line: Sequence[float] | None = None,
) -> Image.Image | NDArray[np.uint8]:
    """An RGB copy of the picture, with a box and a label for each detection.

    An array gives an array, and a path or a PIL image gives a PIL image. In a crowd, labels are
    shortened or left out, so that they cover no object. `trails` and `line` are a `Tracker`'s.
    """
    pixels = _drawn(image, detection_list(detections), confidences, trails, line)
    return pixels if isinstance(image, np.ndarray) else Image.fromarray(pixels)


def draw_detections(
    picture: Picture, detections: Sequence[Detection], *, confidences: bool = True
) -> Image.Image:
    """As `draw`, but always a PIL image."""
    return Image.fromarray(_drawn(picture, detections, confidences))


@no_fork
def _drawn(
    picture: Picture,
    detections: Sequence[Detection],
    confidences: bool,
    trails: Trails | None = None,
    line: Sequence[float] | None = None,
) -> NDArray[np.uint8]:
    pixels = read_picture(picture)
    height, width, _ = pixels.shape
    best_first = sorted(detections, key=lambda detection: -detection.confidence)
    shown = [
        (detection, box)
        for detection in best_first
        if not is_hidden(detection.name) and (box := _visible_part(detection, (width, height)))
    ]
    scale = math.sqrt(width * height)
    pixels = _with_tracks(pixels, shown, trails or {}, line) if trails or line else pixels.copy()
    # Labels go over boxes, and the more confident box over the less.
    for detection, box in reversed(shown):
        (left, top, right, bottom), edge = box, _edge_width(box, scale)
        area, colour = pixels[top:bottom, left:right], _shades(detection.class_id)[0]
        area[:edge] = area[-edge:] = area[:, :edge] = area[:, -edge:] = colour
    for (left, top, right, bottom), label in _labels(shown, (width, height), confidences):
        pixels[top:bottom, left:right] = label
    return pixels


def _edge_width(box: Rectangle, scale: float) -> int:
    return max(1, round(min(scale / 280, max(_extent(box) / 40, scale / 1200))))


def _extent(box: Rectangle) -> float:
    return math.sqrt((box[2] - box[0]) * (box[3] - box[1]))


def _with_tracks(
    pixels: NDArray[np.uint8],
    shown: Sequence[tuple[Detection, Rectangle]],
    trails: Trails,
    line: Sequence[float] | None,
) -> NDArray[np.uint8]:
    image = Image.fromarray(pixels)
    pen, scale = ImageDraw.Draw(image), math.sqrt(image.width * image.height)
    if line:
        width = max(1, round(scale / 280))
        pen.line(list(line), _BLACK, width + 2)
        pen.line(list(line), _WHITE, width)
    for detection, box in reversed(shown):
        if detection.track_id is not None and (trail := trails.get(detection.track_id)):
            pen.line(list(trail), class_colour(detection.class_id), _edge_width(box, scale))
    return np.array(image)


def _labels(
    shown: Sequence[tuple[Detection, Rectangle]], picture: tuple[int, int], confidences: bool
) -> Iterator[tuple[Rectangle, NDArray[np.uint8]]]:
    """Each box gets the fullest label that has room. A legend names the classes that got none."""
    scale = math.sqrt(picture[0] * picture[1])
    smallest = max(_SMALLEST_TEXT, round(scale * _SMALLEST_SHARE))
    # One size for all, which suits the picture and its typical object.
    typical = float(np.median([_extent(box) for _, box in shown])) if shown else 0
    usual = max(smallest, round(min(scale / 42, typical / 5)))
    # Many boxes have the same label, which is then made and kept only once.
    label_of = cache(partial(_label, room=picture[0]))
    layout = LabelLayout([box for _, box in shown], picture)
    unnamed = Counter((detection.class_id, detection.name) for detection, _ in shown)
    choices = [_forms(one, confidences, usual, smallest) for one, _ in shown[:_MOST_LABELS]]
    # All labels start from the same form: the fullest with which they stay within their share.
    spare = max(_LABELS_SHARE * scale**2, _FEW_LABELS_PIXELS)
    for _ in range(_FORMS - 1):
        if sum(label_of(*forms[0]).size for forms in choices) / 3 > spare:
            choices = [forms[1:] for forms in choices]
    for index, forms in enumerate(choices):
        detection = shown[index][0]
        for form in dict.fromkeys(forms):
            height, width, _ = (label := label_of(*form)).shape
            if width * height <= spare and (spot := layout.place(index, (width, height))):
                spare -= width * height
                if form[1] == detection.name:
                    del unnamed[detection.class_id, detection.name]
                yield spot, label
                break
    room = round(picture[0] * _LEGEND_SHARE), round(picture[1] * _LEGEND_SHARE)
    most = room[1] // len(label_of(0, "0", "", usual)) if unnamed else 0
    entries = [_label(*kind, "", usual, room[0]) for kind, _ in unnamed.most_common(most)]
    if entries := [entry for entry in entries if entry.shape[1] <= picture[0] // 2]:
        extent = max(entry.shape[1] for entry in entries), sum(map(len, entries))
        left, top, _, _ = layout.emptiest_corner(extent)
        for entry in entries:
            x = left and picture[0] - entry.shape[1]
            yield (x, top, x + entry.shape[1], top := top + len(entry)), entry


def _forms(
    detection: Detection, confidences: bool, usual: int, smallest: int
) -> list[tuple[int, str, str, int]]:
    """The arguments of `_label` for ever smaller labels. A tracked object's last is its id."""
    class_id, name, track_id = detection.class_id, detection.name, detection.track_id
    share = f": {detection.confidence:.0%}" if confidences else ""
    track = "" if track_id is None else f" #{track_id}"
    return [
        (class_id, name, track + share, usual),
        (class_id, name, track, usual),
        (class_id, name, track, smallest),
        (class_id, name if track_id is None else str(track_id), "", smallest),
    ]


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
    return _BLACK if 0.2126 * red + 0.7152 * green + 0.0722 * blue > 0.18 else _WHITE


def _visible_part(detection: Detection, size: tuple[int, int]) -> Rectangle | None:
    (left, top, right, bottom), (width, height) = detection.xyxy, size
    if not (left < width and top < height and right > 0 and bottom > 0):
        return None
    left, top = math.floor(max(left, 0)), math.floor(max(top, 0))
    right, bottom = math.ceil(min(right, width)), math.ceil(min(bottom, height))
    return left, top, max(right, left + 1), max(bottom, top + 1)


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

"""A data set that needs no download: circles, squares and triangles, in Darknet's layout."""

import colorsys
import random
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, ImageDraw

from numba_darknet.formats.files import atomic_write
from numba_darknet.formats.outputs import prepare_outputs

NAMES = ("circle", "square", "triangle")
SIDE = 320  # of a picture, in pixels
_SMALLEST, _LARGEST = 52, 124  # the side of a shape
_MOST_SHAPES = 5
_GAP = 6

_Colour = tuple[int, int, int]


@dataclass(frozen=True)
class Shape:
    class_id: int
    left: int
    top: int
    side: int

    def touches(self, other: "Shape") -> bool:
        return (
            -self.side - _GAP < self.left - other.left < other.side + _GAP
            and -self.side - _GAP < self.top - other.top < other.side + _GAP
        )

    def label(self) -> str:
        size = self.side / SIDE
        x, y = self.left / SIDE + size / 2, self.top / SIDE + size / 2
        return f"{self.class_id} {x:.6f} {y:.6f} {size:.6f} {size:.6f}"


@dataclass(frozen=True)
class Dataset:
    data: Path
    names: Path
    unseen: list[Path]  # the validation pictures


def write_dataset(
    folder: Path, *, train: int, valid: int, seed: int, overwrite: bool = False
) -> Dataset:
    """Draw that many pictures for each list, and write their labels, names and .data file."""
    data, names = folder / "shapes.data", folder / "shapes.names"
    parts = {
        part: [folder / part / f"shapes-{index:03d}.jpg" for index in range(count)]
        for part, count in (("train", train), ("valid", valid))
    }
    pictures, lists = [*parts["train"], *parts["valid"]], [_list_of(folder, part) for part in parts]
    labels = [path.with_suffix(".txt") for path in pictures]
    prepare_outputs([data, names, *lists, *pictures, *labels], overwrite=overwrite)
    for part, paths in parts.items():
        _write_part(folder, part, paths, seed)
    _write_lines(names, list(NAMES))
    # A relative path is tried in the current folder first, so the names are unlike a user's own.
    settings = {
        "classes": len(NAMES),
        "train": "shapes-train.txt",
        "valid": "shapes-valid.txt",
        "names": names.name,
    }
    _write_lines(data, [f"{key} = {value}" for key, value in settings.items()])
    return Dataset(data, names, parts["valid"])


def _list_of(folder: Path, part: str) -> Path:
    return folder / f"shapes-{part}.txt"


def _write_part(folder: Path, part: str, paths: list[Path], seed: int) -> None:
    for index, path in enumerate(paths):
        picture, shapes = draw_picture(random.Random(f"{seed} {part} {index}"))
        with atomic_write(path, marked=True) as file:
            picture.save(file, "JPEG", quality=90)
        _write_lines(path.with_suffix(".txt"), [shape.label() for shape in shapes])
    _write_lines(_list_of(folder, part), [f"{part}/{path.name}" for path in paths])


def draw_picture(rng: random.Random) -> tuple[Image.Image, list[Shape]]:
    """Shapes of any colour, on a cloudy ground with stray lines: only their outlines differ."""
    picture = _ground(rng)
    pen = ImageDraw.Draw(picture)
    for _ in range(rng.randint(2, 6)):
        ends = [(rng.randrange(SIDE), rng.randrange(SIDE)) for _ in range(2)]
        pen.line(ends, _colour(rng, 0.3, 0.8), width=rng.randint(1, 3))
    shapes = _scatter(rng)
    for shape in shapes:
        left, top = shape.left, shape.top
        right, bottom = left + shape.side - 1, top + shape.side - 1
        colour = _colour(rng, 0.7, 1.0)
        match NAMES[shape.class_id]:
            case "circle":
                pen.ellipse((left, top, right, bottom), colour)
            case "square":
                pen.rectangle((left, top, right, bottom), colour)
            case _:
                base, tip = rng.choice([(bottom, top), (top, bottom)])
                pen.polygon([(left, base), (right, base), ((left + right) / 2, tip)], colour)
    return picture, shapes


def _scatter(rng: random.Random) -> list[Shape]:
    wanted = rng.randint(2, _MOST_SHAPES)
    shapes: list[Shape] = []
    for _ in range(10 * _MOST_SHAPES):
        side = rng.randint(_SMALLEST, _LARGEST)
        left, top = rng.randint(0, SIDE - side), rng.randint(0, SIDE - side)
        shape = Shape(rng.randrange(len(NAMES)), left, top, side)
        if len(shapes) < wanted and not any(shape.touches(other) for other in shapes):
            shapes.append(shape)
    return shapes


def _ground(rng: random.Random) -> Image.Image:
    patches = b"".join(bytes(_colour(rng, 0.08, 0.38)) for _ in range(4 * 4))
    return Image.frombytes("RGB", (4, 4), patches).resize((SIDE, SIDE), Image.Resampling.BILINEAR)


def _colour(rng: random.Random, darkest: float, brightest: float) -> _Colour:
    hue, saturation, value = rng.random(), rng.uniform(0.2, 0.8), rng.uniform(darkest, brightest)
    red, green, blue = colorsys.hsv_to_rgb(hue, saturation, value)
    return round(255 * red), round(255 * green), round(255 * blue)


def _write_lines(path: Path, lines: list[str]) -> None:
    with atomic_write(path, marked=True) as file:
        file.write("".join(f"{line}\n" for line in lines).encode())

"""Races `net.detect(path)` against `cv2.imread` followed by `net.detect` on that array.

Usage: python scripts/picture_race.py CFG WEIGHTS PICTURE [--threads N]

PICTURE is scaled to each size, given the grain of a sensor, and saved as a JPEG of quality 90.
"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from PIL import ExifTags, Image

import numba_darknet as nd
from numba_darknet.formats.pictures import read_picture
from numba_darknet.profiling.race.timing import Schedule, take_turns

# Width, height and EXIF orientation. A phone that is held upright writes 6.
PHOTOS = {
    "1080p": (1920, 1080, 1),
    "12 megapixels": (4032, 3024, 1),
    "12 megapixels, turned": (4032, 3024, 6),
}
GRAIN = 3


def write_photo(scene: str, path: Path, width: int, height: int, orientation: int) -> None:
    scaled = np.asarray(Image.fromarray(read_picture(scene)).resize((width, height)), np.int16)
    grain = np.random.default_rng(0).integers(-GRAIN, GRAIN + 1, (height, width, 1), np.int16)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray((scaled + grain).clip(0, 255).astype(np.uint8)).save(
        path, quality=90, exif=exif
    )


def through_opencv(net: nd.Network, path: Path) -> object:
    """In RGB from the start, so that OpenCV pays for no swap of the channels."""
    return net.detect(cv2.imread(str(path), cv2.IMREAD_COLOR_RGB))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in "cfg", "weights", "picture":
        parser.add_argument(name)
    parser.add_argument("--threads", type=int)
    given = parser.parse_args()
    net = nd.load(given.cfg, given.weights, device="cpu", threads=given.threads)
    with TemporaryDirectory() as folder:
        path = Path(folder, "photo.jpg")
        calls: dict[str, Callable[[], object]] = {
            "path": partial(net.detect, path),
            "cv2": partial(through_opencv, net, path),
        }
        for title, photo in PHOTOS.items():
            write_photo(given.picture, path, *photo)
            if calls["path"]() != calls["cv2"]():
                raise SystemExit("The results differ, so nothing is timed.")
            heat = take_turns(calls, Schedule(pause_s=0.05))
            ours, theirs = heat.timings["path"], heat.timings["cv2"]
            print(
                f"{title}: {ours.median_ms:.1f} ms, through OpenCV {cv2.__version__} "
                f"{theirs.median_ms:.1f} ms: {ours.median_ms / theirs.median_ms:.2f} times as "
                f"long, or {ours.best_ms / theirs.best_ms:.2f} by the best calls. "
                f"Other programs kept {heat.cores_of_others or 0:.1f} cores busy."
            )


if __name__ == "__main__":
    main()

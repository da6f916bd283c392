"""What tiles find in a mosaic of photos, against the photos one by one; and how their time grows.

Usage: python scripts/tile_mosaic.py CFG WEIGHTS PHOTO... [--cell WxH] [--save FILE]
"""

import argparse
import time
from collections.abc import Sequence
from itertools import cycle
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

import numba_darknet as nd
from numba_darknet.cli.options import parse_size
from numba_darknet.inference.search import TILE_BATCH
from numba_darknet.postprocess.overlap import iou

Size = tuple[int, int]
Rows = NDArray[np.float64]  # class, confidence, left, top, right, bottom


class Score(NamedTuple):
    objects: int  # in the photos one by one
    found: float  # the share that has a box of its class with an IoU of 0.5
    sure_found: float  # the same, of the objects with a confidence above 0.5
    twice: int  # objects that are the best match of two such boxes
    others: int  # boxes that match no object


def rows_of(found: Sequence[nd.Detection]) -> Rows:
    return np.array([(one.class_id, one.confidence, *one.xyxy) for one in found]).reshape(-1, 6)


def mosaic(
    net: nd.Network, photos: Sequence[Image.Image], size: Size = (4000, 3000)
) -> tuple[NDArray[np.uint8], Rows]:
    """Rows of the photos in turn, and what the network finds in each photo alone."""
    canvas, objects = Image.new("RGB", size, "grey"), []
    x = y = row_height = 0
    for photo, found in cycle(zip(photos, net.detect(photos), strict=True)):
        if x + photo.width > size[0]:
            x, y, row_height = 0, y + row_height, 0
        if y + photo.height > size[1]:
            break
        canvas.paste(photo, (x, y))
        objects.append(rows_of(found) + np.array([0, 0, x, y, x, y]))
        x, row_height = x + photo.width, max(row_height, photo.height)
    return np.asarray(canvas), np.vstack(objects)


def score(objects: Rows, found: Rows) -> Score:
    def edges(rows: Rows) -> Rows:
        return np.vstack([rows[:, 2:].T, (rows[:, 4:] - rows[:, 2:4]).prod(axis=1)])

    overlap = iou(edges(objects)[:, :, None], edges(found)[:, None])
    overlap = overlap * (objects[:, :1] == found[:, 0])
    is_found, is_match = (overlap >= 0.5).any(axis=1), (overlap >= 0.5).any(axis=0)
    twice = int((np.bincount(overlap.argmax(axis=0)[is_match]) > 1).sum())
    shares = float(is_found.mean()), float(is_found[objects[:, 1] > 0.5].mean())
    return Score(len(objects), *shares, twice, int((~is_match).sum()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cfg")
    parser.add_argument("weights")
    parser.add_argument("photos", nargs="+")
    parser.add_argument("--cell", help="the size of each photo; default: its own")
    parser.add_argument("--save", help="a file for the mosaic with its boxes")
    parser.add_argument("--threads", type=int)
    arguments = parser.parse_args()
    net = nd.load(arguments.cfg, arguments.weights, batch=TILE_BATCH, threads=arguments.threads)
    photos = [Image.open(path).convert("RGB") for path in arguments.photos]
    if cell := parse_size(arguments.cell):
        photos = [photo.resize(cell) for photo in photos]
    for size in (2000, 1500), (4000, 3000), (8000, 6000):
        picture, objects = mosaic(net, photos, size)
        start = time.perf_counter()
        found = net.detect(picture, tiles=True)
        seconds = time.perf_counter() - start
        pace = f"{seconds:.2f} s, {seconds / np.prod(size) * 1e6:.3f} s a megapixel"
        print(f"{size[0]}x{size[1]}: {pace}\n  tiles:   {score(objects, rows_of(found))}")
        print(f"  without: {score(objects, rows_of(net.detect(picture)))}", flush=True)
        if arguments.save and size == (4000, 3000):
            Image.fromarray(nd.draw(picture, found)).save(arguments.save)


if __name__ == "__main__":
    main()

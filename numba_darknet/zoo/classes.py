"""The classes that the official models tell apart."""

from pathlib import Path

from numba_darknet.errors import Place
from numba_darknet.formats import limits
from numba_darknet.formats.text import read_lines

IMAGENET_CLASSES = 1000

# The categories of the COCO data set, in Darknet's spelling.
_COCO = """person, bicycle, car, motorbike, aeroplane, bus, train, truck, boat, traffic light,
    fire hydrant, stop sign, parking meter, bench, bird, cat, dog, horse, sheep, cow, elephant,
    bear, zebra, giraffe, backpack, umbrella, handbag, tie, suitcase, frisbee, skis, snowboard,
    sports ball, kite, baseball bat, baseball glove, skateboard, surfboard, tennis racket, bottle,
    wine glass, cup, fork, knife, spoon, bowl, banana, apple, sandwich, orange, broccoli, carrot,
    hot dog, pizza, donut, cake, chair, sofa, pottedplant, bed, diningtable, toilet, tvmonitor,
    laptop, mouse, remote, keyboard, cell phone, microwave, oven, toaster, sink, refrigerator,
    book, clock, vase, scissors, teddy bear, hair drier, toothbrush"""


def coco_names() -> list[str]:
    return [name.strip() for name in _COCO.split(",")]


def imagenet_names(path: Path) -> list[str]:
    """As in Darknet, the list may go on after the network's classes, and may repeat a name."""
    lines = read_lines(path, "a list of class names", limits.NAMES_BYTES, limits.NAMES)
    if len(lines) < IMAGENET_CLASSES:
        cause = f"it has {len(lines)} names, but ImageNet has {IMAGENET_CLASSES} classes."
        raise Place(path).error(cause, "Remove it, and it is fetched again.")
    return [line.text for line in lines[:IMAGENET_CLASSES]]

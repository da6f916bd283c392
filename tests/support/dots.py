"""A one-layer detector whose answers are known by construction.

It takes 4 x 4 pictures, and finds a one-pixel box of class 0 on every red pixel and of class 1
on every green one.
"""

import struct

import numpy as np
from PIL import Image

CFG = """\
[net]
width=4
height=4
channels=3
batch=64
subdivisions=8

[convolutional]
size=1
filters=7
activation=linear

[yolo]
anchors=1,1
num=1
classes=2
"""
RED, GREEN = (255, 0, 0), (0, 255, 0)


def write_detector(folder):
    biases = [0, 0, 0, 0, -10, -10, -10]  # x, y, w, h, objectness and the two classes
    weights = [*[0] * 12, 20, 20, 0, 20, 0, 0, 0, 12, 0]  # green is the less sure: 0.88
    values = np.array(biases + weights, "<f4")
    (folder / "dots.cfg").write_text(CFG)
    (folder / "dots.weights").write_bytes(struct.pack("<iiiQ", 0, 2, 5, 0) + values.tobytes())
    (folder / "dots.names").write_text("red\ngreen\n")


def write_picture(path, *dots):
    """Each dot is a column, a row and a colour."""
    image = Image.new("RGB", (4, 4))
    for x, y, colour in dots:
        image.putpixel((x, y), colour)
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, "PNG")
    return path

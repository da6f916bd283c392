"""A small network with layers that int8 can take, and pictures to calibrate it on."""

from dataclasses import replace

import numpy as np
from PIL import Image

from numba_darknet.model.model import Model, read_graph
from numba_darknet.targets.cpu import target
from numba_darknet.targets.cpu.dots import MODELLED
from numba_darknet.targets.cpu.machine import this_machine

WIDE = "[convolutional]\nfilters=64\nsize=1\nactivation=leaky\n"
NET = "[net]\nwidth=16\nheight=16\nchannels=3\n"
HEAD = "[convolutional]\nfilters=7\nsize=1\nactivation=linear\n"
DETECTOR = NET + WIDE * 4 + HEAD + "[yolo]\nanchors=1,1\nnum=1\nclasses=2\n"
CLASSIFIER = NET + WIDE * 4 + HEAD + "[avgpool]\n[softmax]\n"


def write_network(folder, text=DETECTOR, change=None, seed=0):
    """`change` may alter its random arrays."""
    cfg, weights = folder / "net.cfg", folder / "net.weights"
    cfg.write_text(text)
    model = Model(read_graph(cfg), None, training=False, seed=seed)
    for (_, name), array in model.arrays.items():
        array *= 1.7 if name == "weights" else 1  # which keeps the signal's size through the layers
    if change:
        change(model.arrays)
    model.save(weights)
    return cfg, weights


def photos(count, seed=0):
    return list(np.random.default_rng(seed).integers(0, 256, (count, 16, 16, 3), np.uint8))


def write_photos(folder, count=8):
    folder.mkdir(parents=True)
    for number, pixels in enumerate(photos(count)):
        Image.fromarray(pixels).save(folder / f"{number}.png")
    return sorted(folder.iterdir())


def use_instruction(monkeypatch, kind):
    """As on a processor whose only dot instruction is that, and very quick."""
    machine = replace(this_machine(), dots=((kind.marked(MODELLED), 0.1),))
    monkeypatch.setattr(target, "this_machine", lambda: machine)

"""Takes pictures of odd shapes through the kernels around a network, under its cfg's keys."""

import random
from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image

import numba_darknet as nd
from numba_darknet.data.augment import Augmenter
from numba_darknet.data.class_augment import ClassAugmenter
from numba_darknet.data.pictures import PictureCache
from numba_darknet.formats.class_labels import LabelledPicture
from numba_darknet.formats.dataset import Sample
from numba_darknet.graph.graph import Graph
from numba_darknet.training.settings import augmentation_of
from numba_darknet.training.tasks.class_settings import class_augmentation_of, classifier_faults

_SIDES = 1, 1, 2, 3, 15, 16, 17, 64, 700
_BOXES = [0, 0.5, 0.5, 1, 1], [0, 1e-6, 1e-6, 1e-6, 1e-6], [0, 0.9, 0.9, 0.2, 0.2]
_ROWS = 4


def show_pictures(rng: random.Random, net: nd.Network, graph: Graph, path: Path) -> None:
    """Resizing, suppression and augmentation."""
    if graph.input.c not in (1, 3, 4):
        return
    Image.effect_noise((rng.choice(_SIDES), rng.choice(_SIDES)), 64).save(path)
    pictures, out = PictureCache(graph.input.c, 0), np.empty(graph.input, np.float32)
    augmenter: Augmenter | ClassAugmenter
    if graph.heads:
        net.detect(path, thresh=rng.choice([0, 0.25]))
        boxes = np.array(_BOXES[: rng.randint(0, len(_BOXES))], np.float32).reshape(-1, 5)
        augmenter = Augmenter(
            [Sample(path, boxes)], pictures, augmentation_of(graph), graph.input, seed=0
        )
    else:
        with suppress(nd.DarknetError):  # its output may be a map, or not finite
            net.classify(path)
        if classifier_faults(graph):
            return
        samples, options = [LabelledPicture(path, 0)], class_augmentation_of(graph.net)
        augmenter = ClassAugmenter(
            samples, pictures, options, graph.input, lambda _: np.ones(1, np.float32), seed=0
        )
    for index in range(_ROWS):
        augmenter.fill(out, rng.randrange(1, 10**6), index)

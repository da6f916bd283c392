"""Networks written in a test: their outputs, and what one update does to their weights."""

import numpy as np

import numba_darknet as nd
from numba_darknet.model.model import Model, read_graph
from numba_darknet.training.engine import Engine

LINEAR_LOCAL = "[local]\nactivation=linear\nfilters={}\n"


class SmallNet:
    """By default, an update adds the plain sum of the gradients to the weights."""

    def __init__(self, folder, shape, layers, **net):
        c, h, w = shape
        keys = {"channels": c, "height": h, "width": w, "batch": 1, "momentum": 0, "decay": 0} | net
        keys.setdefault("learning_rate", keys["batch"] * keys.get("time_steps", 1))
        self.cfg, self._weights = folder / "net.cfg", folder / "net.weights"
        self.cfg.write_text("[net]\n" + "".join(f"{k}={v}\n" for k, v in keys.items()) + layers)
        self.model = Model(read_graph(self.cfg), None, training=False)
        self.arrays = self.model.arrays

    def load(self, **options):
        self.model.save(self._weights)
        return nd.load(self.cfg, self._weights, device="cpu", **options)

    def trainer(self, **options):
        self.model.save(self._weights)
        return Engine(self.cfg, self._weights, device="cpu", **options)

    def changes(self, trainer):
        """How far training has moved each array, by layer and name."""
        trainer.save(self._weights)
        trained = Model(self.model.graph, self._weights, training=False).arrays
        return {key: trained[key] - array for key, array in self.arrays.items()}

    def step(self, x, truth, **options):
        trainer = self.trainer(**options)
        trainer.step(x, truth)
        return self.changes(trainer)


def normal(rng, *shape):
    return rng.standard_normal(shape).astype(np.float32)

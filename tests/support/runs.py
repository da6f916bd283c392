"""A tiny detector with its data, and ways to look at and to disturb its runs."""

import csv
import os
import signal
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

import numba_darknet as nd
from numba_darknet.demo.shapes import write_dataset
from numba_darknet.training.engine import Engine
from numba_darknet.training.folder import LOCK

CFG = """[net]
batch=4
width=32
height=32
channels=3
max_batches=6
hue=.1
[convolutional]
batch_normalize=1
filters=8
size=3
stride=2
pad=1
activation=leaky
[convolutional]
filters=8
size=1
activation=linear
[yolo]
classes=3
anchors=8,8
"""
TRAIN = "train", "shapes.data", "tiny.cfg"
LAST, FINAL = Path("backup/tiny_last.weights"), Path("backup/tiny_final.weights")
STATE = Path("backup/tiny_last.state")
ND = sys.executable, "-c", "from numba_darknet.cli import main; main()"


def make_project(folder, monkeypatch):
    write_dataset(folder, train=6, valid=3, seed=0)
    (folder / "tiny.cfg").write_text(CFG)
    monkeypatch.chdir(folder)
    monkeypatch.setenv("PYTHONPATH", str(Path(nd.__file__).parents[1]), prepend=os.pathsep)


def train(weights=None, **options):
    return nd.train("shapes.data", "tiny.cfg", weights, **options)


def metrics(column, folder="backup"):
    with Path(folder, "metrics.csv").open() as file:
        return [float(row[column]) if row[column] else None for row in csv.DictReader(file)]


def seen(weights):
    return int.from_bytes(Path(weights).read_bytes()[12:20], "little")


def contents(folder="backup"):
    paths = (path for path in Path(folder).iterdir() if path.is_file() and path.name != LOCK)
    return {path.name: path.read_bytes() for path in paths}


def append(path, text):
    with Path(path).open("a") as file:
        file.write(text)


def figures(folder="backup"):
    """The rows of metrics.csv, without their seconds."""
    with Path(folder, "metrics.csv").open() as file:
        return [row | {"seconds": None} for row in csv.DictReader(file)]


def weights_files(folder="backup"):
    return {name: data for name, data in contents(folder).items() if name.endswith(".weights")}


def before_step(monkeypatch, number, action):
    """Calls `action` with the batch of iteration `number`, just before the real step."""
    real = Engine.step

    def step(self, x, *others):
        if self.iteration + 1 == number:
            action(x)
        return real(self, x, *others)

    monkeypatch.setattr(Engine, "step", step)


@contextmanager
def interrupted_in(number):
    """The run within gets a Ctrl-C during that iteration."""
    with pytest.MonkeyPatch.context() as patch:
        before_step(patch, number, lambda _: signal.raise_signal(signal.SIGINT))
        with pytest.raises(KeyboardInterrupt):
            yield

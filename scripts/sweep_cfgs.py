"""Runs every cfg under a folder at a small size: a forward pass, a training step, and OpenCV.

    python scripts/sweep_cfgs.py ../shared/cfg [--only PATTERN] [--device cpu] [--threads N]

Files that the cfgs name are looked for from that folder. Where OpenCV 4 is installed and reads a
cfg, both compute the inputs of its heads, or of its softmax, from the same random weights.
The exit status is 1 if anything fails, differs, or is refused without being listed below.
"""

import argparse
import math
import os
import re
import sys
import tempfile
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import numba_darknet as nd
from numba_darknet.formats.cfg import read_cfg
from numba_darknet.graph.graph import Graph
from numba_darknet.model.model import Model, read_graph

SIDES = 64, 96, 128, 192, 256
MOST_TIME_STEPS = 3
TOLERANCE = 1e-3
MAY_BE_REFUSED = re.compile(
    r"(\[contrastive\]|\] contrastive|\] track) .*in training|cspx-p7-mish_hp.cfg.*anchor"
)
# OpenCV reads a cfg with these keys without a word, and then computes another network.
OPENCV_IGNORES = "xnor", "share_index", "extra"
FAILED = "FAILED"

Array = NDArray[np.float32]


@dataclass(frozen=True)
class Trial:
    cfg: Path
    folder: Path
    options: dict[str, Any]

    @property
    def weights(self) -> Path:
        return self.folder / "random.weights"

    def forward(self) -> str:
        path, graph = self.cfg, read_graph(self.cfg)
        write_lively_weights(graph, self.weights)
        layers = [*graph.default_outputs, *finish_line(graph)]
        net = nd.load(path, self.weights, outputs=layers, **self.options)
        x = pictures(graph, graph.net.time_steps if graph.recurrent else 2)
        outputs = net.forward(x)
        if not all(np.isfinite(y).all() for y in outputs):
            return f"{FAILED}: not finite"
        np.savez(self.folder / "ours.npz", *outputs[len(graph.default_outputs) :])
        return "ok"

    def step(self) -> str:
        path, graph = self.cfg, read_graph(self.cfg)
        losses = [node for node in graph.nodes if node.layer.HAS_LOSS]
        if not losses:
            return "no loss"
        rows, truth = graph.net.rows_per_update, np.array([[0, 0.4, 0.6, 0.3, 0.2]])
        if not graph.heads:
            truth = np.eye(1, losses[0].shape.size)[0]
        trainer = nd.Trainer(path, **self.options)
        loss = trainer.step(pictures(graph, rows), [truth] * rows)
        trainer.save(self.folder / "trained.weights")
        finite = np.isfinite(np.fromfile(self.folder / "trained.weights", np.float32, offset=20))
        return "ok" if math.isfinite(loss) and finite.all() else f"{FAILED}: not finite"

    def opencv(self) -> str:
        try:
            import cv2
        except ImportError:
            return "not installed"
        if not (self.folder / "ours.npz").exists():
            return "nothing to compare"
        path, graph = self.cfg, read_graph(self.cfg)
        for key in OPENCV_IGNORES:
            if any(key in node.layer.section.entries for node in graph.nodes):
                return f"ignores {key}"
        ends = finish_line(graph)
        by_anchors = graph.heads and not graph.heads[0].FLAT
        path = write_cfg(path, {}, self.folder / "cut.cfg", None if by_anchors else ends[0] + 1)
        try:
            net = cv2.dnn.readNetFromDarknet(str(path), str(self.weights))
            net.setInput(pictures(graph, 2)[:1])
            if by_anchors:  # it puts the channels last before each head
                found = net.forward([f"permute_{head.index}" for head in graph.heads])
                theirs = [np.moveaxis(y, -1, 1) for y in found]
            else:
                theirs = [net.forward()]
        except cv2.error:
            return "cannot read it"
        ours = list(np.load(self.folder / "ours.npz").values())
        error = max(map(relative_error, [y[0] for y in ours], theirs))
        # Agreement says little of the early layers if another picture gives the same values.
        effect = min(relative_error(y[1], y[0]) for y in ours)
        verdict = "agrees" if effect > 10 * error else "agrees, though the input has faded"
        return f"{verdict if error <= TOLERANCE else FAILED}: {error:.0e}"


def small_keys(cfg: Path) -> dict[str, object]:
    """Two streams to a batch, few time steps, and the smallest size that works."""
    graph = read_graph(cfg, lenient=True)
    steps = min(graph.net.time_steps, MOST_TIME_STEPS)
    keys: dict[str, object] = {"batch": 2, "subdivisions": 1, "time_steps": steps}
    crops = any(node.layer.section.kind == "crop" for node in graph.nodes)
    for side in (side for side in SIDES if side < graph.input.w):
        smaller = {"width": side + 4 * crops, "height": side + 4 * crops}
        smaller |= {"crop.crop_width": side, "crop.crop_height": side} if crops else {}
        with suppress(nd.DarknetError):
            read_graph(cfg, smaller)
            return keys | smaller
    return keys


def finish_line(graph: Graph) -> list[int]:
    """The last layers whose values nothing has squashed."""
    ends = [node.index for node in graph.nodes if node.layer.HAS_LOSS]
    return [i - 1 for i in (ends if graph.heads else ends[:1])] or [graph.last_output]


def write_cfg(source: Path, keys: dict[str, object], path: Path, layers: int | None = None) -> Path:
    cfg, lines = read_cfg(source, keys), []
    for section in cfg.net, *cfg.layers[:layers]:
        lines.append(f"[{section.kind}]")
        lines += [f"{key}={entry.word()}" for key, entry in section.entries.items()]
    path.write_text("\n".join(lines) + "\n")
    return path


def write_lively_weights(graph: Graph, path: Path) -> None:
    """Darknet's fresh weights let the input fade out within some layers, and so hide faults."""
    model, random = Model(graph, None, training=False), np.random.default_rng(0)
    for (_, name), array in model.arrays.items():
        if name.endswith("weights"):
            array *= 1.5
        else:
            array += random.uniform(-0.1, 0.1, array.shape).astype(np.float32)
    model.save(path)


def pictures(graph: Graph, rows: int) -> Array:
    return np.random.default_rng(1).random((rows, *graph.input), np.float32)


def relative_error(ours: Array, theirs: Array) -> float:
    if ours.size != theirs.size:
        return math.inf
    a, b = ours.ravel().astype(float), theirs.ravel().astype(float)
    return float(np.linalg.norm(a - b) / np.linalg.norm(b))


def attempt(stage: Callable[[], str]) -> str:
    warnings.simplefilter("ignore", UserWarning)
    try:
        return stage()
    except nd.DarknetError as error:
        cause = str(error).splitlines()[0]
        return "refused" if MAY_BE_REFUSED.search(cause) else f"{FAILED}: {cause}"


def isolated(stage: Callable[[], str]) -> str:
    """In a process of its own, which returns its memory, and whose crash ends only this stage."""
    with ProcessPoolExecutor(
        1, get_context("fork" if sys.platform == "linux" else "spawn")
    ) as pool:
        try:
            return pool.submit(attempt, stage).result()
        except BrokenProcessPool:
            return f"{FAILED}: the process died"


def main() -> int:
    parser = argparse.ArgumentParser(description=(__doc__ or "").splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="", help="a regular expression for the paths")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int)
    arguments = parser.parse_args()
    options = {"device": arguments.device, "threads": arguments.threads}
    warnings.simplefilter("ignore", UserWarning)
    os.chdir(arguments.folder)

    paths = [path for path in sorted(Path().rglob("*.cfg")) if re.search(arguments.only, str(path))]
    results: dict[str, str] = {}  # the forks share many files
    failures = 0
    for path in paths:
        with tempfile.TemporaryDirectory() as folder:
            small = write_cfg(path, small_keys(path), Path(folder, path.name))
            if (text := small.read_text()) not in results:
                trial = Trial(small, Path(folder), options)
                stages = trial.forward, trial.opencv, trial.step
                results[text] = " | ".join(f"{s.__name__} {isolated(s)}" for s in stages)
        failures += FAILED in results[text]
        print(f"{path}: {results[text]}", flush=True)
    print(f"{len(paths)} files, {failures} with a failure")
    return 1 if failures or not paths else 0


if __name__ == "__main__":
    sys.exit(main())

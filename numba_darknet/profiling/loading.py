"""The processor time that decoding and augmenting one batch takes."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from numba_darknet.errors import without_warnings
from numba_darknet.training.engine import Engine
from numba_darknet.training.observer import Observer
from numba_darknet.training.run import task_of
from numba_darknet.training.tasks.task import Request

BATCHES = 5
MADE_UP_PICTURES, MADE_UP_SIZE = 16, (640, 480)


def loading_ms(engine: Engine, data: Path | None) -> float | None:
    """On the pictures of `data`, or for a detector on made-up ones. None if there are neither."""
    if data is not None:
        return _measure(engine, data)
    graph = engine.graph
    if not graph.heads:
        return None
    with TemporaryDirectory(prefix="nd-profile-") as folder, without_warnings():
        return _measure(engine, _make_up(Path(folder), graph.classes))


def _measure(engine: Engine, data: Path) -> float:
    request = Request(0, validate=False, skip_unreadable=False, threads=1, observer=Observer())
    with task_of(data, engine.graph, request).batches(engine) as batches:
        batches(1)
        start = time.process_time()
        for iteration in range(2, 2 + BATCHES):
            batches(iteration)
        return 1000 * (time.process_time() - start) / BATCHES


def _make_up(folder: Path, classes: int) -> Path:
    random = np.random.default_rng(0)
    for number in range(MADE_UP_PICTURES):
        blotches = Image.fromarray(random.integers(0, 256, (48, 64, 3), np.uint8))
        blotches.resize(MADE_UP_SIZE).save(folder / f"{number}.jpg")
        (folder / f"{number}.txt").write_text("0 .5 .5 .3 .4\n")
    paths = (f"{folder / str(number)}.jpg\n" for number in range(MADE_UP_PICTURES))
    (folder / "pictures.list").write_text("".join(paths), encoding="utf-8")
    data = folder / "made-up.data"
    data.write_text(f"classes={classes}\ntrain={folder / 'pictures.list'}\n", encoding="utf-8")
    return data

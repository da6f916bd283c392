import os
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from PIL import Image, ImageSequence
from support import dots
from support.conformance import ROOT

import numba_darknet as nd
from numba_darknet.data import batching

PLACES = [(x, y) for y in range(3) for x in range(4)][:11]


@pytest.fixture
def folder(tmp_path):
    dots.write_detector(tmp_path)
    return tmp_path


def detector(folder, batch=1):
    return nd.load(folder / "dots.cfg", folder / "dots.weights", batch=batch)


def frames():
    """Each has one red pixel, at a place of its own."""
    pixels = np.zeros((len(PLACES), 4, 4, 3), np.uint8)
    for frame, (x, y) in zip(pixels, PLACES, strict=True):
        frame[y, x] = dots.RED
    return pixels


def files(folder):
    return [dots.write_picture(folder / f"{x}{y}.png", (x, y, dots.RED)) for x, y in PLACES]


def one_array_refilled(folder):
    buffer = np.empty((4, 4, 3), np.uint8)
    for frame in frames():
        buffer[...] = frame
        yield buffer


def animation(folder):
    first, *others = map(Image.fromarray, frames())
    first.save(folder / "film.tiff", save_all=True, append_images=others)
    with Image.open(folder / "film.tiff") as film:
        yield from ImageSequence.Iterator(film)


def mixed(folder):
    kinds = zip(map(str, files(folder)), frames(), map(Image.fromarray, frames()), strict=True)
    return tuple(kind[index % 3] for index, kind in enumerate(kinds))


@pytest.mark.parametrize("batch", [1, 4, 20])
@pytest.mark.parametrize(
    "source", [files, lambda _: frames(), one_array_refilled, animation, mixed]
)
def test_each_picture_gets_its_own_detections(folder, source, batch):
    results = detector(folder, batch).detect(source(folder))
    expected = [[(x, y, x + 1, y + 1)] for x, y in PLACES]
    np.testing.assert_allclose(
        [[one.xyxy for one in found] for found in results], expected, atol=1e-5
    )


def test_no_pictures_give_no_results_and_one_gives_a_list_of_one(folder):
    net = detector(folder)
    assert net.detect([]) == net.detect(frames()[:0]) == []
    assert net.detect(frames()[:1]) == [net.detect(frames()[0])]


@pytest.mark.parametrize(
    ("case", "ask"),
    [
        ("heads/yolo_two_heads", lambda net, image: net.detect(image, 0.1, letterbox=True)),
        ("layers/avgpool_classifier", lambda net, image: net.classify(image, top=2)),
    ],
)
def test_pictures_of_many_sizes_give_what_each_gives_alone(case, ask, rng):
    net = nd.load(ROOT / case / "net.cfg", ROOT / case / "start.weights", batch=2)
    pictures = [rng.integers(0, 256, (*rng.integers(1, 90, 2), 3), np.uint8) for _ in range(5)]
    alone = [ask(net, picture) for picture in pictures]
    assert all(alone)
    assert ask(net, pictures) == alone


def test_the_networks_batch_is_filled(folder):
    net = detector(folder, batch=4)
    with mock.patch.object(net.engine, "run", wraps=net.engine.run) as compute:
        net.detect(frames())
    assert [len(call.args[0]) for call in compute.call_args_list] == [4, 4, 3]


def test_only_a_few_pictures_are_read_ahead():
    source = iter([np.zeros((4, 4, 3), np.uint8)] * 1000)
    assert len(next(batching.read_batches(source, 3, 4))) == 4
    assert 950 < len(list(source)) < 996


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ("gone.png", r"^image\[2\]: gone.png: "),
        (np.zeros((4, 4, 3)), r"^image\[2\]: a float64 array"),
        ([], r"^image\[2\]: a list is not a picture"),
    ],
)
def test_a_bad_picture_is_named_and_no_reader_stays(folder, wrong, message):
    paths, net = files(folder), detector(folder)
    net.detect(paths[0])
    before = set(sys._current_frames())
    with pytest.raises(nd.DarknetError, match=message):
        net.detect([*paths[:2], wrong, *paths])
    assert soon(lambda: set(sys._current_frames()) <= before)


def soon(condition):
    return any(condition() or time.sleep(0.01) for _ in range(3000))


INTERRUPTING = """
import faulthandler, os, random, signal, sys, time
import numpy as np
import numba_darknet as nd

faulthandler.dump_traceback_later(300, exit=True)
net, paths = nd.load("dots.cfg", "dots.weights", batch=2, device="cpu"), sys.argv[2:5]
pixels = np.zeros((3, 4, 4, 3), np.uint8)
pixels[1, 2, 3, 0] = 255
calls = []
for source in pixels[1], paths[0], pixels, paths:
    expected, start = net.detect(source), time.perf_counter()
    assert net.detect(source) == expected != []
    calls.append((source, expected, time.perf_counter() - start))
signal.signal(signal.SIGALRM, signal.default_int_handler)
chance, interruptions = random.Random(0), 0
while interruptions < int(sys.argv[1]):
    source, expected, seconds = chance.choice(calls)
    try:
        signal.setitimer(signal.ITIMER_REAL, chance.uniform(1e-6, seconds))
        net.detect(source)
        signal.setitimer(signal.ITIMER_REAL, 0)
    except KeyboardInterrupt:
        interruptions += 1
    source, expected, _ = chance.choice(calls)
    assert net.detect(source) == expected
os.waitpid(os.fork() or os._exit(0), 0)
while any(frame.f_code.co_name == "_serve" for frame in sys._current_frames().values()):
    time.sleep(0.01)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs an interval timer")
@pytest.mark.parametrize("count", [300, pytest.param(3000, marks=pytest.mark.slow)])
def test_ctrl_c_at_any_moment_spoils_no_later_call_and_leaves_no_thread(folder, count):
    environment = os.environ | {"PYTHONPATH": str(Path(nd.__file__).parents[1])}
    command = [sys.executable, "-c", INTERRUPTING, str(count), *files(folder)]
    subprocess.run(command, cwd=folder, env=environment, check=True)

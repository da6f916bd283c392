import threading
from unittest import mock

import numpy as np
import pytest
from PIL import Image, ImageSequence
from support import dots
from support.conformance import ROOT

import numba_darknet as nd
from numba_darknet import batching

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
    with mock.patch.object(net, "_compute", wraps=net._compute) as compute:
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
    paths, before = files(folder), set(threading.enumerate())
    with pytest.raises(nd.DarknetError, match=message):
        detector(folder).detect([*paths[:2], wrong, *paths])
    assert not [
        thread for thread in set(threading.enumerate()) - before if "Executor" in thread.name
    ]

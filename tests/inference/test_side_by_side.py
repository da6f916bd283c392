import json

import numpy as np
import pytest
from PIL import Image
from support.command import run_nd
from support.conformance import ROOT

import numba_darknet as nd
from numba_darknet.evaluation.validation import detect_all
from numba_darknet.inference import side_by_side
from numba_darknet.inference.side_by_side import copies_of
from numba_darknet.targets.cpu.target import CpuTarget

CASE = ROOT / "heads" / "yolo_basic"
FILES = CASE / "net.cfg", CASE / "start.weights"


@pytest.fixture
def paths(tmp_path):
    random, paths = np.random.default_rng(0), [tmp_path / f"{n:02}.png" for n in range(24)]
    for path in paths:
        Image.fromarray(random.integers(0, 256, (9, 12, 3), np.uint8)).resize(
            random.integers(20, 400, 2).tolist()
        ).save(path)
    return paths


@pytest.mark.parametrize("threads", [2, 3, 7])
def test_the_detections_are_those_of_one_picture_at_a_time(paths, threads):
    net = nd.load(*FILES, device="cpu", threads=threads)
    assert len(copies_of(net, len(paths))) > 1
    alone = [net.detect(path, 0.005) for path in paths]
    assert len({tuple(one.confidence for one in found) for found in alone}) == len(paths)
    assert [found for _, found, _ in detect_all(net, paths, None, None)] == alone


def test_nd_detect_keeps_the_order_and_goes_on_past_an_unreadable_picture(paths, capsys):
    paths[9].write_bytes(paths[9].read_bytes()[:60])
    words = "detect", *FILES, *paths, "--cpu", "--no-draw", "--thresh", 0.01, "--json", "-"
    status, out, err = run_nd(capsys, *words, "--threads", 3)
    assert (status, out) == run_nd(capsys, *words, "--threads", 1)[:2]
    assert status == 1
    assert paths[9].name in err
    assert [frame["frame_id"] for frame in json.loads(out)] == [*range(1, 10), *range(11, 25)]
    assert all(frame["objects"] for frame in json.loads(out))


@pytest.mark.parametrize(
    ("threads", "pictures", "shares"),
    [
        (1, 99, []),
        (4, 15, []),
        (4, 16, [2, 2]),
        (4, 99, [1] * 4),
        (7, 24, [2, 2, 3]),
        (64, 999, [4] * 16),
    ],
)
def test_the_copies_share_out_the_threads(threads, pictures, shares):
    net = nd.load(*FILES, device="cpu", threads=threads)
    assert [copy.engine.target.threads for copy in copies_of(net, pictures)] == shares


def test_there_are_no_copies_where_memory_is_short(monkeypatch):
    net = nd.load(*FILES, device="cpu", threads=4)
    monkeypatch.setattr(CpuTarget, "free_bytes", lambda self: 4 * net.engine.memory.private_bytes)
    assert copies_of(net, 99) == []


def test_a_network_that_keeps_its_threads_busy_takes_one_picture_at_a_time(monkeypatch):
    few, many = (nd.load(*FILES, device="cpu", threads=threads) for threads in (2, 8))
    flops = sum(launch.flops for launch in few.engine.plan.forward)
    monkeypatch.setattr(side_by_side, "MOST_FLOPS_A_THREAD", flops / 4)
    assert (len(copies_of(few, 99)), len(copies_of(many, 99))) == (0, 8)

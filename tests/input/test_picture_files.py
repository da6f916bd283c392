"""Formats, channels and depths are in formats/test_pictures.py; unreadable pictures in
cli/test_detect.py and training/test_run.py."""

import json
from pathlib import Path

import pytest
from PIL import ExifTags, Image


def store_sideways(path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    with Image.open(path) as upright:
        stored = upright.transpose(Image.Transpose.ROTATE_90)
    stored.save(path, exif=exif)


def test_boxes_refer_to_the_upright_picture(nd):
    store_sideways("images/b.png")
    nd.assert_reads_as_clean()
    upright, sideways = json.loads(nd.detect("images")[1])
    assert sideways["objects"] == upright["objects"] != []


def test_training_sees_the_upright_picture(nd):
    nd.train("--out", "upright")
    store_sideways("images/a.png")
    nd.train("--out", "sideways")
    first, second = (Path(run, "dots_final.weights") for run in ("upright", "sideways"))
    assert first.read_bytes() == second.read_bytes()


@pytest.mark.parametrize("size", [(1, 1), (1, 20_000), (20_000, 1)])
def test_a_dot_and_a_thread_are_detected_in_and_trained_on(nd, size):
    Image.new("RGB", size, "red").save("images/a.png")
    for flags, least in ([], 16), (["--letterbox"], 4):
        status, out, _ = nd.detect("images/a.png", *flags)
        assert status == 0
        assert sum(one["class_id"] == 0 for one in json.loads(out)[0]["objects"]) >= least
    assert nd.train()[0] == 0


def test_an_avif_picture_is_not_taken_for_a_video(nd):
    Path("images/a.png").write_bytes(b"\0\0\0\x1cftypavif" + bytes(40))
    assert "AVIF file, not a picture.\nConvert it to JPEG or PNG." in nd.fault()

import pytest
from PIL import Image
from tile_mosaic import mosaic, rows_of, score

import numba_darknet as nd


@pytest.mark.parametrize("cell", [None, pytest.param((400, 300), marks=pytest.mark.slow)])
def test_tiles_find_most_objects_of_a_mosaic_and_none_twice(shared, cell):
    model = shared / "models" / "yolov3-tiny" / "yolov3-tiny"
    net = nd.load(f"{model}.cfg", f"{model}.weights", device="cpu")
    photos = [Image.open(path).convert("RGB") for path in sorted(shared.glob("images/*.jpg"))]
    picture, objects = mosaic(net, [photo.resize(cell or photo.size) for photo in photos])
    tiled = score(objects, rows_of(net.detect(picture, tiles=True)))
    assert tiled.objects > 100
    assert tiled.found >= 0.8
    assert tiled.twice == 0
    assert score(objects, rows_of(net.detect(picture))).found < 0.2

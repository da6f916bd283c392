"""For each parser: good inputs to start from, and a function that feeds it any bytes.

They work in the current folder, which `prepare` fills. Only a `DarknetError` may come out of them.
"""

import io
import json
import random
import zipfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np
from PIL import ExifTags, Image

from fuzzing.networks import write_network
from fuzzing.plans import check_plans
from numba_darknet.formats.calibration import FORMAT, read_calibration
from numba_darknet.formats.cfg import read_cfg
from numba_darknet.formats.cfg_text import CfgText
from numba_darknet.formats.datafile import read_data
from numba_darknet.formats.files import exists
from numba_darknet.formats.labels import read_labels
from numba_darknet.formats.lists import read_list
from numba_darknet.formats.names import read_names
from numba_darknet.formats.pictures import picture_size, read_picture
from numba_darknet.formats.tree import read_class_map, read_tree
from numba_darknet.model.model import Model, read_graph
from numba_darknet.project.importers import import_pictures, ultralytics
from numba_darknet.project.source import Choices
from numba_darknet.training.progress import Progress
from numba_darknet.training.state_file import Recipe, State, read_state, write_state

_INPUT = Path("input")
_SMALL_CFG = "[net]\nwidth=2\nheight=2\nchannels=1\n[conv]\nflipped=1\n[connected]\noutput=2\n"
_MOST_DECODED_PIXELS = 4_000_000  # more only takes longer
_MEMBERS = b"\n--\n"
_VOC = """<annotation><filename>a.png</filename><size><width>8</width><height>6</height></size>
<object><name>cat</name><difficult>0</difficult>
<bndbox><xmin>1</xmin><ymin>2</ymin><xmax>7</xmax><ymax>5.5</ymax></bndbox></object></annotation>"""
_COCO = {
    "images": [{"id": 1, "file_name": "images/a.png", "width": 8, "height": 6}],
    "categories": [{"id": 1, "name": "cat"}, {"id": "b", "name": "dog"}],
    "annotations": [{"image_id": 1, "category_id": 1, "bbox": [1, 2, 3.5, 4], "iscrowd": 0}],
}
_CVAT = """<annotations><image name="a.png" width="8" height="6" subset="Train">
<box label="cat" xtl="1" ytl="2" xbr="7" ybr="5" rotation="10"/>
<polygon label="dog" points="1,1;4,2;2,5"/><ellipse label="cat" cx="4" cy="3" rx="2" ry="1"/>
</image></annotations>"""
_REGION = {"x": 10, "y": 20, "width": 50, "height": 40, "rotation": 5, "rectanglelabels": ["cat"]}
_RESULT = {"original_width": 8, "original_height": 6, "value": _REGION}
_STUDIO = [{"data": {"image": "/data/a.png"}, "annotations": [{"result": [_RESULT]}]}]
_NOTE = {"label": "cat", "coordinates": {"x": 4, "y": 3, "width": 2, "height": 2}}
_CREATEML = [{"image": "a.png", "annotations": [_NOTE]}]
_RANGES = {"layer": 1, "weight_bits": 7, "low": [-1, 0], "high": [2, 1e3], "mean": [0.5, 1]}
_DIGESTS = {"cfg_sha256": "0f", "weights_sha256": "a1"}
_CALIBRATION = {"format": FORMAT, "version": 1, **_DIGESTS, "layers": [_RANGES]}
_YAML = "path: .\ntrain: images\nval: [../images]\nnc: 2\nnames:\n  0: &a cat\n  1: *a\n"


class Parser(NamedTuple):
    read: Callable[[Path], object]
    seeds: Callable[[], Iterable[bytes]]
    path: Path = _INPUT

    def feed(self, content: bytes) -> None:
        self.path.unlink(missing_ok=True)  # overwriting makes some file systems wait for the disk
        self.path.write_bytes(content)
        self.read(self.path)


def prepare() -> None:
    for folder in "set/images", "set/labels":
        Path(folder).mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (8, 6)).save("set/images/a.png")
    Path("set/labels/a.txt").write_text("0 .5 .5 .2 .2\n1 .1 .1 .5 .1 .3 .8\n")
    Path("a.names").write_text("cat\ndog\n")
    Path("small.cfg").write_text(_SMALL_CFG)


def _texts(*texts: str) -> Callable[[], list[bytes]]:
    return lambda: [text.encode(encoding) for text in texts for encoding in ("utf-8", "utf-16")]


def _cfg(path: Path) -> None:
    cfg = read_cfg(path)
    text = CfgText(cfg)
    text.set(cfg.net, "width", 7)
    text.encode()
    check_plans(read_graph(path))


def _cfg_seeds() -> Iterable[bytes]:
    return (write_network(random.Random(n), Path("a.cfg")).path.read_bytes() for n in range(60))


def _data(path: Path) -> None:
    data = read_data(path)
    data.class_names(2, "a.cfg")
    data.require("train")


def _labels(path: Path) -> None:
    boxes = read_labels(path, 3)
    assert np.isin(boxes[:, 0], range(3)).all()
    assert (np.abs(boxes[:, 1:] - 0.5) <= 0.501).all()


def _tree(path: Path) -> None:
    if path.stat().st_size % 2:
        assert set(read_class_map(path, 3)) <= {0, 1, 2}
    else:
        assert all(-1 <= parent < child for child, parent in enumerate(read_tree(path, 3).parents))


def _weights(path: Path) -> None:
    assert np.isfinite(Model(read_graph("small.cfg"), path, training=True).values).all()


def _weights_seeds() -> list[bytes]:
    Model(read_graph("small.cfg"), None, training=True).save(_INPUT)
    whole = _INPUT.read_bytes()
    return [whole, whole[:28], bytes(4) + b"\1" + bytes(11) + whole[20:], b"\xff" * 4 + whole[4:]]


def _picture(path: Path) -> None:
    width, height = picture_size(path)
    if width * height <= _MOST_DECODED_PIXELS:
        channels = (1, 3, 4)[path.stat().st_size % 3]
        assert read_picture(path, channels).shape[2] == channels


def _picture_seeds() -> list[bytes]:
    modes = {
        "JPEG": "L RGB CMYK",
        "PNG": "1 P LA RGBA I;16",
        "BMP": "P RGB",
        "TIFF": "RGB CMYK I;16 F",
        "WEBP": "RGB RGBA",
        "GIF": "P",
        "PPM": "L RGB",
        "JPEG2000": "RGB",
    }
    seeds, exif = [], Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    for kind, own in modes.items():
        for mode in own.split():
            Image.new(mode, (5, 3), 1).save(file := io.BytesIO(), kind, exif=exif.tobytes())
            seeds.append(file.getvalue())
    return seeds


def _state(path: Path) -> None:
    """A zip's checksums would stop every mutation, so its members can be given bare too."""
    header, split, array = path.read_bytes().partition(_MEMBERS)
    if split:
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("state.json", header)
            archive.writestr("values/0/weights.npy", array)
    read_state(path)


def _state_seeds() -> list[bytes]:
    recipe = Recipe({"seed": 0, "map": True, "map_every": 5}, {"hue": "0"}, {"batch": "1"})
    progress = Progress(0, None, False, 0.5, 1, 0)
    write_state(_INPUT, State(1, 1, recipe, progress, {"a": np.ones((2, 2), np.float32)}))
    with zipfile.ZipFile(_INPUT) as archive:
        return [_INPUT.read_bytes(), _MEMBERS.join(map(archive.read, archive.namelist()))]


def _importer(kind: str) -> Callable[[Path], None]:
    def is_ours(path: Path) -> bool:
        return exists(path) and path.resolve().is_relative_to(Path.cwd())

    def read(path: Path) -> None:
        # A data.yaml can name any folder, and all below it would be searched.
        with mock.patch.object(ultralytics, "exists", is_ours):
            source = path.parent if kind == "voc" else path
            *_, collection = import_pictures(source.absolute(), kind, Choices())
        for one in collection.pictures:
            assert (one.boxes[:, 0] < len(collection.names)).all()
            assert (np.abs(one.boxes[:, 1:] - 0.5) <= 0.501).all()

    return read


PARSERS = {
    "cfg": Parser(_cfg, _cfg_seeds),
    "data": Parser(_data, _texts('classes = 2\ntrain="set/labels/a.txt" # a\nnames=a.names\n')),
    "names": Parser(read_names, _texts("cat\r\ntraffic light\ndont_show\ncat\n")),
    "list": Parser(read_list, _texts("set/images/a.png\n'SET\\images\\a.png'\nC:/._a.png\n")),
    "labels": Parser(_labels, _texts("0 0.5 0.5 0.2 0.2\n2\t.9 1e-1 .3 .3\n")),
    "tree": Parser(_tree, _texts("a -1\nb 0\nc 1\n\n", "2\n0\n1")),
    "weights": Parser(_weights, _weights_seeds),
    "picture": Parser(_picture, _picture_seeds),
    "state": Parser(_state, _state_seeds),
    "calibration": Parser(read_calibration, _texts(json.dumps(_CALIBRATION))),
    "voc": Parser(_importer("voc"), _texts(_VOC), Path("set/a.xml")),
    "coco": Parser(_importer("coco"), _texts(json.dumps(_COCO)), Path("set/a.json")),
    "cvat": Parser(_importer("cvat"), _texts(_CVAT), Path("set/b.xml")),
    "studio": Parser(_importer("label-studio"), _texts(json.dumps(_STUDIO)), Path("set/a.json")),
    "createml": Parser(_importer("createml"), _texts(json.dumps(_CREATEML)), Path("set/a.json")),
    "yaml": Parser(_importer("ultralytics"), _texts(_YAML), Path("set/data.yaml")),
}

"""Whole scripts, with nothing changed but an import."""

import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose
from support.compat_nets import SHARED_MODELS, model_files, noise, two_heads, write_net

import numba_darknet as nd
from numba_darknet import compat

SCRIPTS = Path(__file__).parent / "scripts"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    def run_script(name, arguments, moved=None):
        source = (SCRIPTS / name).read_text()
        if moved:
            line = f"\nimport {moved}\n"
            assert source.count(line) == 1
            source = source.replace(line, f"\nfrom numba_darknet.compat import {moved}\n")
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        exec(source, variables := {})
        return capsys.readouterr().out.splitlines(), variables

    return run_script


def assert_prints_what_opencv_prints(run, arguments):
    theirs, _ = run("opencv_yolo.py", arguments)
    ours, variables = run("opencv_yolo.py", arguments, moved="cv2")
    assert isinstance(variables["net"], compat.dnn.Net)
    assert isinstance(variables["model"], compat.dnn.DetectionModel)
    assert theirs
    ours, theirs = np.loadtxt(ours), np.loadtxt(theirs)
    assert_allclose(ours[:, :2], theirs[:, :2], atol=1e-4)
    assert_allclose(ours[:, 2:], theirs[:, 2:], atol=1)  # the script rounds pixels down


def test_an_opencv_script_prints_the_same(run, tmp_path, rng):
    cv2.imwrite(str(picture := tmp_path / "picture.png"), noise(rng, 320, 320))
    words = "[maxpool] size=1 stride=8 " + two_heads().replace("3,4,6,5,9,12", "30,40,60,50,90,99")
    assert_prints_what_opencv_prints(run, [*write_net(tmp_path, words, 320, 320), picture])


@pytest.mark.parametrize("name", SHARED_MODELS)
def test_an_opencv_script_prints_the_same_for_trained_models(run, shared, name):
    picture = shared / "images" / ("giraffe.jpg" if "face" in name else "dog.jpg")
    assert_prints_what_opencv_prints(run, [*model_files(shared, name)[:2], picture])


def test_a_darknet_script_prints_and_draws(run, tmp_path, rng):
    (cfg, weights), picture = write_net(tmp_path, two_heads()), noise(rng, 24, 32)
    cv2.imwrite(str(tmp_path / "in.png"), picture[..., ::-1])
    (tmp_path / "net.data").write_text("classes=3\n")
    lines, _ = run("darknet_yolo.py", [cfg, "net.data", weights, "in.png"], moved="darknet")
    expected = nd.load(cfg, weights).detect(picture)[::-1]
    assert lines[:2] == ["", "Objects:"]
    for line, detection in zip(lines[2:], expected, strict=True):
        name, percent, _, left, _, top, *_ = line.split()
        assert name == f"{detection.name}:"
        assert float(percent[:-1]) == pytest.approx(100 * detection.confidence, abs=0.01)
        x, y, w, h = detection.box
        assert (int(left), int(top)) == pytest.approx(
            ((x - w / 2) * 32, (y - h / 2) * 24), abs=0.51
        )
    assert (cv2.imread("drawn.png") != cv2.imread("in.png")).any()


def test_other_frameworks_and_the_real_module_stay_opencvs():
    assert compat.cv2.imread is cv2.imread
    assert compat.cv2.__version__ == cv2.__version__
    assert compat.cv2.dnn.readNetFromONNX is cv2.dnn.readNetFromONNX
    assert cv2.dnn.readNetFromDarknet is not compat.dnn.readNetFromDarknet
    with pytest.raises(cv2.error):
        compat.cv2.dnn.readNet("missing.onnx")


@pytest.mark.parametrize(
    ("name", "other", "work"),
    [
        (
            "dnn",
            "darknet",
            "found = dnn.DetectionModel(cfg, weights).detect(numpy.ones((9, 9, 3), 'u1'), 0.1)[0]",
        ),
        (
            "darknet",
            "dnn",
            "net, image = darknet.load_net(cfg, weights, 0), darknet.make_image(9, 9, 3)\n"
            "found = darknet.detect_image(net, 'abc', image, 0.1)\n"
            "darknet.draw_boxes(found, numpy.ones((9, 9, 3), 'u1'), darknet.class_colors('abc'))",
        ),
    ],
    ids=["dnn", "darknet"],
)
def test_each_works_without_opencv_and_the_other(tmp_path, name, other, work):
    program = (
        "import sys, numpy\n"
        f"sys.modules['cv2'] = sys.modules['numba_darknet.compat.{other}'] = None\n"
        f"from numba_darknet.compat import {name}\ncfg, weights = sys.argv[1:]\n{work}\n"
        "assert len(found) > 0"
    )
    arguments = [sys.executable, "-c", program, *write_net(tmp_path, two_heads())]
    subprocess.run(arguments, check=True, cwd=Path(nd.__file__).parents[1])


@pytest.mark.parametrize("module", [compat.dnn, compat.darknet])
def test_nothing_is_public_by_accident(module):
    assert {name for name in vars(module) if not name.startswith("_")} == set(module.__all__)

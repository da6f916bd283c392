"""Names in place of files, in the commands and in Python."""

import io
import json
import struct
import subprocess
import sys
from pathlib import Path

import pytest
from support import dots, labelled
from support.command import run_nd
from support.model_site import BACKBONE, CFG, WEIGHTS, kept

import numba_darknet as nd
from numba_darknet.model.model import Model, read_graph

NAME, CFG_FILE, FILE = "yolov7-tiny", "yolov7-tiny.cfg", "yolov7-tiny.weights"


@pytest.fixture(autouse=True)
def _own_files(site):
    dots.write_picture(Path("red.png"), (1, 2, dots.RED))
    Path("own.cfg").write_text(CFG)
    Path("own.weights").write_bytes(WEIGHTS)


def write_data(classes):
    Path("red.txt").write_text("0 0.375 0.625 0.25 0.25\n")
    Path("list.txt").write_text("red.png\n")
    Path("own.names").write_text("".join(f"c{index}\n" for index in range(classes)))
    Path("own.data").write_text(
        f"classes={classes}\ntrain=list.txt\nvalid=list.txt\nnames=own.names\nbackup=backup\n"
    )


def detected(capsys, *arguments):
    status, out, err = run_nd(capsys, "detect", "--json", "-", "--no-draw", *arguments)
    assert status == 0, err
    return [found["name"] for frame in json.loads(out) for found in frame["objects"]]


@pytest.mark.parametrize(
    ("arguments", "names", "fetched"),
    [
        (f"{NAME} red.png", ["person"], [CFG_FILE, FILE]),
        (f"{NAME} red.png .", ["person"], [CFG_FILE, FILE]),
        (f"--thresh 0.5 --cpu {NAME} --nms=0.3 --out yolov4 -- red.png", ["person"], None),
        (f"{NAME} {NAME} red.png", ["person"], [CFG_FILE, FILE]),
        (f"own.cfg {NAME} red.png", ["person"], [FILE]),
        (f"{NAME} own.weights red.png", ["c0"], [CFG_FILE]),  # from own.names
        (f"{NAME} red.png --names own.names", ["c0"], [CFG_FILE, FILE]),
    ],
)
def test_detect_takes_a_name(site, capsys, arguments, names, fetched):
    write_data(80)
    assert sorted(set(detected(capsys, *arguments.split()))) == names
    assert site.asked == (fetched or [CFG_FILE, FILE])


@pytest.mark.parametrize("words", [f"{NAME} red.png", NAME, f"{NAME} {NAME}"])
def test_darknets_line_takes_a_name_with_or_without_a_picture(capsys, monkeypatch, words):
    write_data(80)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"red.png\n")))
    status, out, err = run_nd(capsys, "detector", "test", "own.data", *words.split())
    assert status == 0, err
    assert "c0: 100%" in out


def test_load_takes_a_name():
    (found,) = nd.load(NAME, device="cpu").detect("red.png")
    assert (found.name, found.box) == ("person", (0.375, 0.625, 0.25, 0.25))


def test_a_file_wins_over_a_name_and_a_folder_does_not(site, capsys):
    Path(NAME).write_text(CFG)
    assert detected(capsys, NAME, "own.weights", "red.png") == ["0"]
    Path(NAME).write_bytes(WEIGHTS)
    assert detected(capsys, "own.cfg", NAME, "red.png") == ["0"]
    assert site.asked == []
    Path(NAME).unlink()
    Path(NAME).mkdir()
    assert detected(capsys, NAME, "red.png") == ["person"]


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("detect yolov4tiny red.png", "Did you mean yolov4-tiny?"),
        ("detect YOLOv3 red.png", "Did you mean yolov3?"),
        ("detect mobilenet red.png", "nd models lists"),
        ("detect yolov4-tiny.cfg own.weights red.png", "write just yolov4-tiny."),
        ("detect own.cfg yolov4.weights red.png", "write just yolov4."),
        ("detect yolov4-tiny.conv.29 red.png", "such as yolov4-tiny."),
        (f"detect gone.cfg {NAME} red.png", "gone.cfg: no such file"),
        (f"detect {NAME}", "SOURCE"),
        (f"detect {NAME} red.png --tresh 1", "--thresh"),
        (f"partial {NAME} own.weights 1", "Missing argument"),
        ("info yolo4", "Did you mean yolov4?"),
        ("train own.data own.cfg yolov4-tiny.conv.28", "Did you mean yolov4-tiny.conv.29?"),
        ("train own.data own.cfg yolov3-tiny.conv.15", "Did you mean yolov3-tiny?"),
        ("new . --model yolov7tiny", "Did you mean yolov7-tiny?"),
        ("new . --weights yolov4.conv.137", "Give --model yolov4."),
        ("models fetch yolov4 yolo7-tiny", "Did you mean yolov7-tiny?"),
        ("models remove ../own.cfg", "no model has this name"),
    ],
)
def test_a_slip_gets_advice_and_fetches_nothing(site, capsys, arguments, advice):
    status, _, err = run_nd(capsys, *arguments.split())
    assert status == 2
    assert advice in err
    assert site.asked == []


def test_work_that_needs_no_weights_fetches_none(site, capsys):
    write_data(80)
    assert "6,062,814 parameters" in run_nd(capsys, "info", "yolov4-tiny").out
    assert run_nd(capsys, "detect", NAME, "--help").status == 0
    assert site.asked == []
    assert run_nd(capsys, "bench", NAME, "--seconds", "0", "--cpu").status == 0
    assert run_nd(capsys, "check", "own.data", NAME).status == 0
    assert site.asked == [CFG_FILE]
    assert "fits the cfg" in run_nd(capsys, "info", NAME, NAME).out


def test_map_and_evaluate_take_a_name(capsys):
    write_data(80)
    out = run_nd(capsys, "map", "own.data", NAME, "--json", "-").out
    assert json.loads(out)["classes"][0]["ap"] == 1
    with pytest.warns(nd.DarknetWarning):  # that one picture both trains and validates
        assert nd.evaluate("own.data", NAME).classes[0].ap == 1
    with pytest.raises(nd.DarknetError, match="no weights are given"):
        nd.evaluate("own.data", "own.cfg")


def test_partial_may_write_a_file_that_is_called_like_a_model(capsys):
    assert run_nd(capsys, "partial", NAME, "yolov4-tiny.conv.29", "1").status == 0
    assert Path("yolov4-tiny.conv.29").read_bytes() == BACKBONE


def test_export_takes_a_name_and_its_classes(capsys):
    onnx = pytest.importorskip("onnx")
    assert run_nd(capsys, "export", NAME, "out.onnx").status == 0
    facts = {entry.key: entry.value for entry in onnx.load("out.onnx").metadata_props}
    assert json.loads(facts["names"])[::79] == ["person", "toothbrush"]


def test_a_classifier_takes_the_first_thousand_names(site, capsys):
    layers = "[convolutional]\nsize=1\nfilters=1000\nactivation=linear\n[avgpool]\n[softmax]\n"
    biases = struct.pack("<1000f", *range(1000))
    cfg = f"[net]\nwidth=4\nheight=4\nchannels=3\n{layers}"
    site.publish("tiny-darknet", cfg, WEIGHTS[:20] + biases + bytes(12_000))
    site.files["imagenet.shortnames.list"] = "".join(f"n{i // 2}\n" for i in range(1200)).encode()
    status, out, err = run_nd(capsys, "classify", "tiny-darknet", "red.png", "--json", "-")
    assert status == 0
    assert "Warning" not in err
    assert json.loads(out)[0]["labels"][0]["name"] == "n499"


@pytest.mark.filterwarnings("ignore::numba_darknet.DarknetWarning")
@pytest.mark.parametrize(("classes", "start"), [(80, WEIGHTS), (2, BACKBONE)], ids=["80", "2"])
def test_training_takes_what_fits_of_a_whole_model(site, capsys, classes, start):
    write_data(classes)
    text = CFG.replace("filters=85", f"filters={classes + 5}")
    Path("own.cfg").write_text(text.replace("classes=80", f"classes={classes}"))
    assert run_nd(capsys, "check", "own.data", "own.cfg", NAME).status == 0
    options = {"max_batches": 1, "learning_rate": 1e-30, "batch": 1, "subdivisions": 1}
    trained = nd.train("own.data", "own.cfg", NAME, device="cpu", **options).weights.read_bytes()
    count = len(start) // 4 - 5
    values = (struct.unpack_from(f"<{count}f", data, 20) for data in (trained, start))
    assert next(values) == pytest.approx(next(values), abs=1e-6)

    nd.Trainer("own.cfg", NAME, device="cpu").save("fresh.weights")
    assert Path("fresh.weights").read_bytes().startswith(start)

    run_nd(capsys, "models", "remove", NAME)
    assert kept(site) == []
    again = "--resume", "--max-batches", "2"
    assert run_nd(capsys, "train", "own.data", "own.cfg", NAME, *again).status == 0
    assert kept(site) == []


def test_new_takes_a_model_and_its_weights_by_name(site, capsys):
    Path("official.cfg").write_text(labelled.CFG.replace("counters_per_class=1,2,3", ""))
    official = Model(read_graph("official.cfg"), None, training=False, seed=7)
    official.save("official.weights")
    site.publish(NAME, Path("official.cfg").read_text(), Path("official.weights").read_bytes())
    labelled.write_set("pets", "darknet")
    status, _, err = run_nd(capsys, "new", "pets", "--model", NAME, "--weights", NAME, "--out", "p")
    assert status == 0, err
    (start,) = Path("p").glob("*.weights")
    assert official.arrays[0, "weights"].tobytes() in start.read_bytes()


def test_new_starts_a_named_model_from_its_backbone_unless_told(site, capsys):
    Path("official.cfg").write_text(labelled.CFG.replace("counters_per_class=1,2,3", ""))
    official = Model(read_graph("official.cfg"), None, training=False, seed=7)
    official.save("official.weights")
    site.publish(NAME, Path("official.cfg").read_text(), Path("official.weights").read_bytes())
    labelled.write_set("pets", "darknet")
    new = "new", "pets", "--model", NAME, "--out"
    assert run_nd(capsys, *new, "random", "--from-scratch").status == 0
    assert (site.asked, list(Path("random").glob("*.weights"))) == ([f"{NAME}.cfg"], [])
    assert "start.weights --map" in run_nd(capsys, *new, "p").out
    assert official.arrays[0, "weights"].tobytes() in Path("p/start.weights").read_bytes()


def test_new_offers_a_way_round_a_backbone_that_cannot_be_fetched(site, capsys):
    labelled.write_set("pets", "darknet")
    status, _, err = run_nd(capsys, "new", "pets", "--out", "p")
    assert (status, site.asked[0], Path("p").exists()) == (2, "yolov4-tiny.conv.29", False)
    assert "--from-scratch" in err


def test_models_are_listed_fetched_and_removed(site, capsys):
    def cached():
        listed = json.loads(run_nd(capsys, "models", "--json", "-").out)
        assert listed["folder"] == str(site.models)
        return [model["name"] for model in listed["models"] if model["cached"]]

    assert "yolov4-tiny.conv.29" in run_nd(capsys, "models").out
    assert cached() == []
    status, out, err = run_nd(capsys, "models", "fetch", "yolov4", NAME)
    assert (status, out) == (2, f"{NAME}: {site.models / FILE}\n")
    assert "yolov4.cfg could not be fetched" in err
    assert cached() == [NAME]

    (site.models / FILE).write_bytes(WEIGHTS[:-8])
    status, _, err = run_nd(capsys, "models", "fetch", NAME)
    assert status == 2
    assert f"nd models remove {NAME}" in err
    assert run_nd(capsys, "models", "remove", NAME).status == 0
    assert cached() == kept(site) == []


def test_a_cfg_that_two_models_have_goes_with_the_last(site, capsys):
    site.models.mkdir()
    for name in "yolov4.cfg", "yolov4.weights", "yolov4.conv.137":
        (site.models / name).write_text("put here")
    run_nd(capsys, "models", "remove", "yolov4.conv.137")
    assert kept(site) == ["yolov4.cfg", "yolov4.weights"]
    run_nd(capsys, "models", "remove", "yolov4")
    assert kept(site) == []


def test_files_are_used_without_importing_what_names_need():
    program = (
        "import sys; sys.path.insert(0, sys.argv[1]); from numba_darknet.cli.app import run;"
        "status = run(['detect', 'own.cfg', 'own.weights', 'red.png', '--no-draw', '--cpu']);"
        "print(status, [name for name in sys.modules if '.zoo.' in name])"
    )
    command = sys.executable, "-c", program, Path(nd.__file__).parents[1]
    assert subprocess.run(command, capture_output=True, text=True).stdout.endswith(
        "\n0 ['numba_darknet.zoo.given']\n"
    )

"""`nd calibrate`, and `--calibration` on the commands that infer."""

import json
import shlex
import shutil
from pathlib import Path

import pytest
from support.calibrated import CLASSIFIER, DETECTOR, write_network, write_photos
from support.command import run_nd
from support.model_site import model_site

import numba_darknet as nd

FILES = "net.cfg", "net.weights"
FILE = Path("net.calibration")
INT8 = "--precision", "int8", "--calibration", FILE
COMMAND = "nd calibrate net.cfg net.weights PICTURES --out net.calibration"


@pytest.fixture
def run(tmp_path, capsys):
    """In a folder with a detector, its calibration, and pictures that it has labelled itself."""
    write_network(tmp_path)
    pictures, net = write_photos(Path("photos")), nd.load(*FILES, device="cpu")
    for picture in pictures:
        rows = (" ".join(map(str, (d.class_id, *d.box))) for d in net.detect(picture)[:40:2])
        picture.with_suffix(".txt").write_text("\n".join(rows))
    Path("valid.txt").write_text("".join(f"{picture}\n" for picture in pictures))
    Path("net.names").write_text("a\nb\n")
    Path("net.data").write_text("classes=2\nvalid=valid.txt\nnames=net.names\n")
    nd.calibrate(*FILES, "photos", FILE)
    return lambda *arguments: run_nd(capsys, *arguments)


@pytest.mark.filterwarnings("ignore:.*reaches over the picture")
def test_it_reports_the_speed_and_the_map_in_words_and_as_json(run):
    before = FILE.read_bytes()
    done = run("calibrate", *FILES, "photos", "--out", FILE, "--data", "net.data", "--json", "-")
    report = json.loads(done.out)
    assert (done.status, report["pictures"], FILE.read_bytes()) == (0, 8, before)
    exact = nd.evaluate("net.data", *FILES, cpu=True).map
    narrow = nd.evaluate("net.data", *FILES, precision="int8", calibration=FILE).map
    assert report["score"] == {"metric": "map", "fp32": exact, "int8": narrow}
    assert 0 < exact != narrow
    assert report["speedup"] == report["ms"]["fp32"] / report["ms"]["int8"]
    assert f"mAP@0.5: {exact:.2%} in fp32, {narrow:.2%} in int8" in done.err
    assert f"{report['speedup']:.2f} times as fast as fp32" in done.err
    assert "--precision int8 --calibration net.calibration" in done.err


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("--max-pictures 1", {"max_pictures": 1}),
        ("--tolerance 0", {"tolerance": 0}),
        ("--size 32x16", {"size": (32, 16)}),
        ("--size 32x16 --letterbox", {"size": (32, 16), "letterbox": True}),
    ],
)
def test_each_flag_changes_the_file_as_its_option_in_python_does(run, flags, options):
    run("calibrate", *FILES, "photos", "--out", "command", *flags.split())
    nd.calibrate(*FILES, "photos", "function", **options)
    assert Path("command").read_bytes() == Path("function").read_bytes() != FILE.read_bytes()


def test_a_classifier_is_scored_and_run(run, tmp_path):
    write_network(tmp_path, CLASSIFIER)
    (best,) = nd.load(*FILES, device="cpu").classify("photos/0.png", top=1)
    for number in range(7):
        Path(f"set/{number}").mkdir(parents=True)
        shutil.copy("photos/0.png", f"set/{number}")
    done = run("calibrate", *FILES, "photos", "--out", FILE, "--data", "set")
    assert "Top-1 accuracy: 14.29% in fp32, 14.29% in int8" in done.out
    (found,) = json.loads(run("classify", *FILES, "photos/0.png", *INT8, "--json", "-").out)
    assert 0 < abs(found["labels"][0]["confidence"] - best.confidence) < 0.02


def test_detect_gives_what_python_gives_in_int8(run):
    records = json.loads(run("detect", *FILES, "photos", "--no-draw", *INT8, "--json", "-").out)
    net = nd.load(*FILES, precision="int8", calibration=FILE)
    for record in records:
        expected = [one.confidence for one in net.detect(record["filename"])]
        assert [one["confidence"] for one in record["objects"]] == pytest.approx(expected, abs=1e-6)
    assert len(records) == 8


@pytest.mark.parametrize(
    ("line", "output_flag"),
    [
        ("detect {} photos/0.png", "--json"),
        ("map net.data {}", "--json"),
        ("bench {} --seconds 0", "--json"),
        ("profile {} --seconds 0", "--trace"),
        ("detector test net.data {} photos/0.png -dont_show", "-out"),
        ("detector map net.data {}", None),
        ("detector valid net.data {}", None),
    ],
)
def test_every_command_that_infers_takes_a_calibration_and_never_replaces_it(
    run, line, output_flag
):
    words, before = line.format(" ".join(FILES)).split(), FILE.read_bytes()
    assert run(*words, *INT8).status == 0
    without = run(*words, *INT8[:2])
    assert (without.status, COMMAND in without.err) == (2, True)
    if output_flag:
        assert "would overwrite an input" in run(*words, *INT8, output_flag, FILE).err
    assert FILE.read_bytes() == before


def test_a_calibration_needs_its_weights(run):
    assert "Give that file after the cfg" in run("bench", "net.cfg", *INT8).err


def test_training_takes_no_calibration(run):
    assert "--calibration" in run("train", "net.data", "net.cfg", "--calibration", FILE).err
    assert "inference only" in run("bench", *FILES, "--train", "--calibration", FILE).err


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (FILE.unlink, "no such file"),
        (lambda: write_network(Path(), seed=1), "other weights than net.weights"),
        (lambda: write_network(Path(), DETECTOR.replace("leaky", "linear", 1)), "other layers"),
        (lambda: FILE.write_text(FILE.read_text()[:900]), "damaged"),
        (lambda: FILE.write_text(FILE.read_text().replace(':4,"w', ':5,"w')), "layer 5 do not fit"),
        (lambda: shutil.copy("net.weights", FILE), "seems to be a Darknet .weights file"),
    ],
)
def test_a_wrong_calibration_gives_a_command_that_mends_it(run, spoil, cause):
    spoil()
    with pytest.raises(nd.DarknetError, match=f"^net.calibration.*{cause}") as raised:
        nd.load(*FILES, precision="int8", calibration=FILE)
    assert str(raised.value).endswith(COMMAND)
    assert run(*shlex.split(COMMAND.replace("PICTURES", "photos"))[1:], "--overwrite").status == 0
    assert run("detect", *FILES, "photos/0.png", *INT8).status == 0


@pytest.mark.parametrize("precision", ["fp32", "half"])
def test_a_calibration_without_int8_is_an_error(run, precision):
    done = run("detect", *FILES, "photos", "--precision", precision, "--calibration", FILE)
    assert (done.status, "Add --precision int8" in done.err) == (2, True)


def test_it_is_tied_to_content_and_not_to_names_comments_or_the_net_section(run):
    text = DETECTOR.replace("width=16", "width=32\nbatch=64").replace("size=1", " size = 1 # one")
    Path("other.cfg").write_bytes(f"# mine\n{text}".replace("\n", "\r\n").encode())
    values = Path("net.weights").read_bytes()
    Path("other.weights").write_bytes(values[:12] + b"\7" + values[13:])  # it has seen 7 pictures
    moved = FILE.rename("moved.json")
    assert (
        nd.load("other.cfg", "other.weights", precision="int8", calibration=moved).input_shape[2]
        == 32
    )


def test_it_replaces_no_input_and_nothing_that_a_person_made(run):
    Path("notes").write_text("mine")
    command = "calibrate", *FILES, "photos", "--data", "net.data", "--out"
    assert "nd did not write it" in run(*command, "notes").err
    for name in *FILES, "photos/3.png", "valid.txt":
        assert "would overwrite an input" in run(*command, name, "--overwrite").err
    assert "would overwrite" in run(*command, "new", "--json", "new").err
    assert Path("notes").read_text() == "mine"
    assert run(*command, "notes", "--overwrite").status == 0
    assert Path("notes").read_bytes() == FILE.read_bytes()


def test_an_unreadable_picture_is_told_and_the_others_are_used(run):
    Path("photos/9.png").write_text("broken")
    done = run("calibrate", *FILES, "photos", "--out", "new")
    assert (done.status, "9.png" in done.err) == (1, True)
    assert Path("new").read_bytes() == FILE.read_bytes()
    assert run("calibrate", *FILES, "photos/9.png", "--out", "none").status == 2
    assert run("calibrate", *FILES, "photos", "--out", "none", "--gpu").status == 2
    assert run("calibrate", *FILES, "photos", "--out", "none", "--data", "lost.data").status == 2
    assert not Path("none").exists()


def test_a_model_name_stands_for_both_files(run, tmp_path, monkeypatch):
    with model_site(tmp_path, monkeypatch):
        with pytest.raises(nd.DarknetError, match="nd calibrate yolov7-tiny PICTURES --out"):
            nd.load("yolov7-tiny", precision="int8")
        assert run("calibrate", "yolov7-tiny", "photos", "--out", FILE).status == 0
        assert run("detect", "yolov7-tiny", "photos", "--no-draw", *INT8).status == 0
        assert run("bench", "yolov7-tiny", "--seconds", 0, *INT8).status == 0

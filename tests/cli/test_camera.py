"""No camera is opened: the stand-in is a loopback server that sends JPEG frames on request."""

import io
import json
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import islice
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image
from support.command import run_nd
from support.dots import write_detector
from support.footage import cell_of, cells_in, dot_frame, read_frames

import numba_darknet as nd
from numba_darknet.errors import DarknetError, Place
from numba_darknet.inference.network import Network
from numba_darknet.video import live
from numba_darknet.video.frames import Frame, Track
from numba_darknet.video.writing import VideoWriter


class StandIn(HTTPServer):
    """Sends the frames that `film` asks for, and hangs up after `switch_off`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Sender)
        self.address = f"http://127.0.0.1:{self.server_port}/live"
        self.parts, self.filmed = queue.Queue(), 0

    def film(self, count):
        for number in range(self.filmed, self.filmed + count):
            jpeg = io.BytesIO()
            Image.fromarray(dot_frame(*cell_of(number))).save(jpeg, "JPEG", subsampling=0)
            head = f"--x\r\nContent-Type: image/jpeg\r\nContent-Length: {jpeg.tell()}\r\n\r\n"
            self.parts.put(head.encode() + jpeg.getvalue() + b"\r\n")
        self.filmed += count

    def switch_off(self):
        self.parts.put(None)


class Sender(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=x")
        self.end_headers()
        with suppress(ConnectionError):
            for part in iter(self.server.parts.get, None):
                self.wfile.write(part)

    def log_message(self, *_):
        pass


@pytest.fixture
def camera(monkeypatch):
    """Whichever camera is asked for, FFmpeg reads the stand-in."""
    with StandIn() as server:
        server.asked = []

        def device(number):
            server.asked.append(number)
            return server.address, "mpjpeg", {"probesize": "32", "analyzeduration": "1"}

        monkeypatch.setattr(live, "_device", device)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.switch_off()
        server.shutdown()


@pytest.fixture
def detect(tmp_path, monkeypatch, capsys, camera):
    monkeypatch.chdir(tmp_path)
    write_detector(tmp_path)
    return lambda *rest: run_nd(capsys, "detect", "dots.cfg", "dots.weights", "--cpu", *rest)


def during_first_detection(monkeypatch, action):
    real, actions = Network.detect, [action]

    def detect(*arguments):
        while actions:
            actions.pop()()
        return real(*arguments)

    monkeypatch.setattr(Network, "detect", detect)


def test_frames_that_come_while_the_network_works_are_dropped(detect, camera, monkeypatch):
    def let_ten_frames_pass():
        camera.film(10)
        camera.switch_off()
        for thread in threading.enumerate():
            if "_receive" in thread.name:
                thread.join()

    camera.film(1)
    during_first_detection(monkeypatch, let_ten_frames_pass)
    status, out, err = detect("camera", "--json", "-")
    records = json.loads(out)
    assert status == 1  # it was unplugged
    assert [(r["frame_id"], r["filename"]) for r in records] == [(1, "camera:0"), (11, "camera:0")]
    assert cells_in(records) == [[cell_of(0)], [cell_of(10)]]
    assert "9 more dropped" in err
    (recording,) = Path("predictions").glob("camera-*.mp4")
    assert read_frames(recording)[0] == pytest.approx([r["time"] for r in records], abs=0.002)


@pytest.mark.parametrize("source", ["2", "/dev/video2"])
def test_ctrl_c_ends_a_recording_and_keeps_it(detect, camera, monkeypatch, source):
    camera.film(1)
    during_first_detection(monkeypatch, lambda: signal.raise_signal(signal.SIGINT))
    status, out, _ = detect(source, "--json", "-")
    assert (status, camera.asked, len(json.loads(out))) == (130, [2], 1)
    assert len(read_frames(*Path("predictions").iterdir())[0]) == 1


def test_a_time_limit_ends_it(detect, camera):
    camera.film(1)
    status, out, _ = detect("camera", "--time-limit", "0.00001", "--json", "-")
    assert (status, cells_in(json.loads(out))) == (0, [[cell_of(0)]])
    assert len(read_frames(*Path("predictions").iterdir())[0]) == 1


def test_a_camera_stopped_by_ctrl_c_gives_its_counts_crops_and_table(detect, camera, monkeypatch):
    camera.film(1)
    during_first_detection(monkeypatch, lambda: signal.raise_signal(signal.SIGINT))
    status, out, _ = detect("camera", "--mot", "a.txt", "--save-crops", "--no-draw")
    assert (status, "camera:0: 1 distinct object: red (1)" in out) == (130, True)
    assert [crop.name for crop in Path().glob("predictions/camera-*-crops/*")] == [
        "000001-id1-red.jpg"
    ]
    assert Path("a.txt").read_text().startswith("1,1,1.00,1.00,16.00,16.00,")


def test_a_camera_is_an_iterator_of_frames(detect, camera):
    camera.film(1)
    with closing(nd.load("dots.cfg", "dots.weights", device="cpu").detect_video(3)) as frames:
        assert [one.xyxy for one in next(frames).detections] == [(0, 0, 16, 16)]
    assert camera.asked == [3]


def test_a_camera_that_falls_silent_is_reported(detect, camera, monkeypatch):
    camera.film(1)
    monkeypatch.setattr(live, "PATIENCE", 0.3)
    status, out, err = detect("camera", "--json", "-")
    assert (status, len(json.loads(out))) == (1, 1)
    assert "camera:0: no more frames come" in err


def test_a_streams_password_is_not_shown(detect, camera):
    camera.film(16)
    camera.switch_off()
    status, out, err = detect(
        camera.address.replace("//", "//me:secret@") + "?secret", "--json", "-"
    )
    last = json.loads(out)[-1]
    assert (last["filename"], last["frame_id"]) == (camera.address, 16)
    assert (status, f"{camera.address}: no more frames come" in err) == (1, True)
    assert "secret" not in out + err


def test_a_recording_is_never_replaced_by_the_next(detect, camera, capsys, monkeypatch):
    def record(run):
        camera.film(1)
        camera.switch_off()
        return run()

    monkeypatch.setattr("time.strftime", lambda *_: "camera-now")
    for _ in range(2):
        record(lambda: detect("camera", "--save-labels", "--overwrite"))
    names = {path.name for path in Path("predictions").iterdir()}
    assert names == {f"camera-now{n}{end}" for n in ("", "-2") for end in (".mp4", "-labels")}

    Path("dots.data").write_text("classes=2\n")
    demo = "detector", "demo", "dots.data", "dots.cfg", "dots.weights", "-out_filename", "a.mp4"
    record(lambda: run_nd(capsys, *demo, "--cpu"))
    before = Path("a.mp4").read_bytes()
    status, _, err = run_nd(capsys, *demo, "--cpu")
    assert (status, "--overwrite" in err, Path("a.mp4").read_bytes()) == (2, True, before)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_recording_plays_after_a_full_disk(tmp_path, name):
    resource = pytest.importorskip("resource")
    track = Track(
        Place("camera:0"), Fraction(10), Fraction(1, 1000), Fraction(1), 2, 2, is_live=True
    )
    noise = np.random.default_rng(0).integers(0, 256, (200, 64, 64, 3), np.uint8)
    frames = [Frame(n + 1, Fraction(n, 10), Fraction(1, 10), noise[n], track) for n in range(200)]

    def record():
        with closing(VideoWriter(tmp_path / name, frames[0])) as writer:
            for frame in frames:
                writer.add(frame, frame.as_shown)

    record()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, ((tmp_path / name).stat().st_size // 2, limits[1]))
    try:
        with pytest.raises(DarknetError, match="recorded until now is kept"):
            record()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    with av.open(tmp_path / name) as container:
        assert len(list(islice(container.decode(video=0), 80))) == 80


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="has no SIGHUP")
@pytest.mark.parametrize("ending", ["SIGHUP", "SIGTERM", "SIGKILL", "closed output"])
def test_a_recording_survives_its_process(detect, camera, ending):
    def film():
        while process.poll() is None:
            camera.film(1)
            time.sleep(0.04)

    program = "from numba_darknet.cli import main; main()"
    words = "detect", "dots.cfg", "dots.weights", "--cpu", camera.address, "--json", "-"
    command = sys.executable, "-c", program, *words, "--time-limit", "5"
    environment = os.environ | {"PYTHONPATH": str(Path(live.__file__).parents[2])}
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as process:
        threading.Thread(target=film, daemon=True).start()
        seen = 0
        for line in process.stdout:
            seen += b"frame_id" in line
            if seen > 1 and json.loads(line.rstrip(b",\n"))["time"] > 3:
                break
        if ending == "closed output":
            process.stdout.close()
        else:
            process.send_signal(getattr(signal, ending))
        process.wait(60)
    (recording,) = Path("predictions").iterdir()
    times, _ = read_frames(recording)
    assert times[-1] > (0.5 if ending == "SIGKILL" else 3)


def test_a_camera_that_cannot_be_opened_is_reported(detect, monkeypatch):
    def busy(*_, **__):
        raise av.error.PermissionError(13, "Permission denied")

    monkeypatch.setattr(av, "open", busy)
    status, _, err = detect("camera:1")
    assert status == 1
    assert "camera:1: cannot be opened: Permission denied" in err


def test_a_camera_must_be_the_only_source(detect):
    status, _, err = detect("a.jpg", "camera")
    assert status == 2
    assert "cannot be mixed" in err

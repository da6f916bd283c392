"""Files on a server give every frame, and live streams their newest. All servers are local."""

import base64
import json
import re
import socketserver
import struct
import threading
import time
from contextlib import contextmanager, suppress
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from support.footage import cell_of, cells_in, pitches, read_frames, write_video

from numba_darknet import DarknetWarning
from numba_darknet.video import live, remote, unmeasured
from numba_darknet.video.sources import live_source

BROWSERS_WEBM = {"codec": "libvpx", "options": {"live": "1"}}
FRAGMENTED = {"options": {"movflags": "empty_moov", "frag_duration": "200000"}}
LARGE = {"codec": "mpeg4", "noisy": True, "size": (192, 192)}  # more than FFmpeg's buffers hold


class Files(SimpleHTTPRequestHandler):
    """As `python -m http.server`, unless the query asks for another kind of server."""

    def do_GET(self):
        name, _, manner = self.path[1:].partition("?")
        self.server.logins.append(self.headers["Authorization"])
        with suppress(ConnectionError):
            if manner:
                getattr(self, manner)(Path(name).read_bytes())
            else:
                super().do_GET()

    def begin(self, status=200, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def ranges(self, content):
        start, size = int(re.search(r"\d+", self.headers["Range"])[0]), len(content)
        self.begin(206, Content_Range=f"bytes {start}-{size - 1}/{size}")
        self.wfile.write(content[start:])

    def chunked(self, content):
        self.begin(Transfer_Encoding="chunked")
        self.wfile.write(b"%x\r\n%s\r\n0\r\n\r\n" % (len(content), content))

    def unmeasured(self, content):
        self.begin()
        self.wfile.write(content)

    def cut(self, content):
        self.begin(Content_Length=len(content))
        self.wfile.write(content[: len(content) * 2 // 3])

    def slow(self, content):
        self.begin(Content_Length=len(content))
        trickle(content, 1.2, self.wfile.write)

    def halting(self, content):
        self.begin()
        self.wfile.write(content[: len(content) // 2])
        time.sleep(1.2)
        self.wfile.write(content[len(content) // 2 :])

    def live(self, content):
        self.begin()
        trickle(content, 4, self.wfile.write)

    def endless(self, content):
        self.begin(Content_Length=2**31 - 1)
        trickle(content, 4, self.wfile.write)

    def guarded(self, content):
        if self.headers["Authorization"]:
            self.unmeasured(content)
        else:
            self.begin(401, WWW_Authenticate='Basic realm="camera"', Content_Length=0)

    def log_message(self, *_):
        pass


class Rtsp(socketserver.StreamRequestHandler):
    """Plays a.ts, as RTP inside its own connection."""

    def handle(self):
        sdp = "v=0\r\ns=x\r\nt=0 0\r\na=range:npt=0-\r\nm=video 0 RTP/AVP 33\r\n"
        extras = {
            "DESCRIBE": f"Content-Length: {len(sdp)}\r\n\r\n{sdp}",
            "SETUP": "Session: 1\r\nTransport: RTP/AVP/TCP;unicast;interleaved=0-1\r\n\r\n",
        }
        self.sent = 0
        with suppress(ConnectionError):
            while request := b"".join(iter(lambda: self.rfile.readline().strip(), b"")).decode():
                method, number = request.split()[0], re.search(r"CSeq: (\d+)", request)[1]
                rest = extras.get(method, "\r\n")
                self.wfile.write(f"RTSP/1.0 200 OK\r\nCSeq: {number}\r\n{rest}".encode())
                if method == "PLAY":
                    trickle(Path("a.ts").read_bytes(), 10, self.send_rtp)

    def send_rtp(self, payload):
        self.sent += 1
        head = struct.pack(">cBHBBHII", b"$", 0, 12 + len(payload), 0x80, 33, self.sent, 0, 1)
        self.wfile.write(head + payload)


def trickle(content, seconds, send):
    step, start = 188 * max(len(content) // 188 // 200, 1), time.monotonic()
    for at in range(0, len(content), step):
        time.sleep(max(start + seconds * at / len(content) - time.monotonic(), 0))
        send(content[at : at + step])


@contextmanager
def serving(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.logins, server.address = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture
def server(detect):
    with serving(Files) as running:
        yield running


def assert_whole(outcome, count):
    assert outcome.status == 0, outcome.err
    records = json.loads(outcome.out)
    assert cells_in(records) == [[cell_of(number)] for number in range(count)]
    assert [one["time"] for one in records] == pytest.approx(
        [number / 10 for number in range(count)], abs=0.03
    )


@pytest.mark.parametrize("manner", ["", "?ranges", "?chunked", "?unmeasured"])
@pytest.mark.parametrize(
    ("name", "making"),
    [
        ("a.webm", BROWSERS_WEBM),
        ("a.ts", {}),
        ("a.mkv", {}),
        ("a.mp4", LARGE),
        ("small.mp4", {}),
        ("pieces.mp4", FRAGMENTED),
        ("a.avi", LARGE),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_on_a_server_gives_every_frame(detect, server, name, making, manner):
    write_video(name, 40, **making)
    assert_whole(detect(f"{server.address}/{name}{manner}", "--no-draw", "--json", "-"), 40)


@pytest.mark.parametrize(("name", "making"), [("a.mp4", LARGE), ("a.ts", {})])
def test_its_copy_has_its_times_and_its_sound(detect, server, name, making):
    write_video(name, 20, sound="aac", **making)
    assert detect(f"{server.address}/{name}").status == 0
    (copy,) = Path("predictions").iterdir()
    assert read_frames(copy)[0] == pytest.approx([n / 10 for n in range(20)], abs=0.03)
    assert pitches(copy) == [440] * 4


@pytest.mark.slow
def test_an_mp4_may_take_long_to_reach_its_index(detect, server, monkeypatch):
    write_video("a.mp4", 40, **LARGE)
    monkeypatch.setattr(live, "PATIENCE", 0.8)
    assert_whole(detect(f"{server.address}/a.mp4?slow", "--no-draw", "--json", "-"), 40)


@pytest.mark.parametrize(
    ("name", "making"), [("a.webm", BROWSERS_WEBM), ("a.ts", {}), ("a.mp4", LARGE)]
)
def test_a_download_that_breaks_off_is_reported(detect, server, name, making):
    write_video(name, 60, **making)
    status, _, err = detect(f"{server.address}/{name}?cut", "--no-draw")
    assert status == 1
    assert re.search("broke off|cannot be opened", err)


def write_playlist(count, finished):
    flags = {} if finished else {"hls_flags": "omit_endlist"}
    options = {"hls_time": "1", "hls_list_size": "0"} | flags
    write_video("a.m3u8", count, codec="mpeg2video", options=options)


def test_a_finished_playlist_gives_every_frame(detect, server):
    write_playlist(40, finished=True)
    assert_whole(detect(f"{server.address}/a.m3u8", "--no-draw", "--json", "-"), 40)


def first_two_frames(address):
    """With half a second of work between them, in which a live source goes on."""
    frames = remote.read_address(live_source(address), lambda: False)
    first = next(frames)
    time.sleep(0.5)
    second = next(frames)
    frames.close()
    return first, second


def test_a_live_playlist_is_followed_at_its_own_pace(server):
    write_playlist(100, finished=False)
    first, second = first_two_frames(f"{server.address}/a.m3u8")
    assert first.track.is_live
    assert (second.number - first.number) / 10 == pytest.approx(second.time, abs=0.4)


def worked_through(address, seconds):
    """The frames that a caller gets who needs `seconds` for each."""
    frames = []
    for frame in remote.read_address(live_source(address), lambda: False):
        frames.append(frame)
        time.sleep(seconds)
    return frames


@pytest.fixture
def _impatient(monkeypatch):
    monkeypatch.setattr(unmeasured, "_MOST_LAG", 0.2)
    monkeypatch.setattr(unmeasured, "_WATCH_SECONDS", 0.3)


@pytest.mark.usefixtures("_impatient")
@pytest.mark.parametrize("manner", ["halting", pytest.param("unmeasured", marks=pytest.mark.slow)])
def test_a_file_of_unknown_length_waits_for_a_slow_caller(server, manner):
    write_video("a.ts", 150, rate=100, noisy=True)
    frames = worked_through(f"{server.address}/a.ts?{manner}", 0.02)
    assert [frame.number for frame in frames] == list(range(1, 151))


@pytest.mark.slow
def test_a_file_that_comes_no_faster_than_it_plays_gives_every_frame(detect, server):
    write_video("a.webm", 40, noisy=True, **BROWSERS_WEBM)
    assert_whole(detect(f"{server.address}/a.webm?live", "--json", "-"), 40)


@pytest.mark.usefixtures("_impatient")
@pytest.mark.parametrize(
    ("name", "making"),
    [
        ("a.ts?live", {}),
        pytest.param("a.ts?endless", {}, marks=pytest.mark.slow),
        pytest.param("a.webm?live", BROWSERS_WEBM, marks=pytest.mark.slow),
        pytest.param("a.mp4?live", FRAGMENTED, marks=pytest.mark.slow),
    ],
)
def test_a_slow_caller_skips_through_a_stream_that_comes_as_it_plays(server, name, making):
    write_video(name.partition("?")[0], 200, rate=50, noisy=True, **making)
    with pytest.warns(DarknetWarning, match="frames are dropped"):
        frames = worked_through(f"{server.address}/{name}", 0.1)
    assert len(frames) < 100
    assert (frames[-1].number, frames[-1].time) == (200, pytest.approx(3.98, abs=0.05))


def test_rtsp_is_live(detect):
    write_video("a.ts", 100, noisy=True)
    with serving(Rtsp) as server:
        first, second = first_two_frames(server.address.replace("http://", "rtsp://me:a/b#c@"))
    assert first.track.is_live
    assert second.number > first.number + 1


@pytest.mark.parametrize("password", ["p@ss", "p/a#s?s", "12/3", "p@s/s", "p s:s", "p%2Fs"])
def test_a_password_reaches_the_camera_as_it_was_typed(detect, server, password):
    write_video("a.ts", 2)
    address = server.address.replace("//", f"//me:{password}@")
    status, out, _ = detect(f"{address}/a.ts?guarded", "--json", "-")
    assert (status, json.loads(out)[0]["filename"]) == (0, f"{server.address}/...")
    sent = base64.b64decode(server.logins[-1].split()[1]).decode()
    assert sent == f"me:{password.replace('%2F', '/')}"

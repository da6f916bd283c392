"""No secret in an address reaches a message, JSON or a file name."""

import re
import traceback
from pathlib import Path

import av
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.command import run_nd

import numba_darknet as nd
from numba_darknet.formats.addresses import Address, without_secrets

SECRETIVE = [
    "rtsp://me:sesame@127.0.0.1/live",
    "rtsp://me:sesame@sesame/sesame#sesame?sesame@127.0.0.1/live",
    "rtsp://127.0.0.1/user=admin&password=sesame&channel=1.sdp",
    "rtsp://127.0.0.1/user=admin_password=a@sesame_channel=1",
    "rtsps://127.0.0.1/sesame",
    "rtmp://127.0.0.1/live/sesame.flv",
    "http://127.0.0.1/video.cgi?user=me&pwd=a@sesame",
    "http://127.0.0.1/video;sesame",
    "http://me:sesame@127.0.0.1/snapshot.jpg",
    "http://me:sesame",
    "srt://127.0.0.1?passphrase=sesame",
    "me:sesame@127.0.0.1/live",
    "rtspsrc location=rtsp://me:sesame@127.0.0.1/live ! appsink",
]


@pytest.fixture(autouse=True)
def _nothing_is_opened(monkeypatch):
    def refuse(address, *_, **__):
        raise av.error.ConnectionRefusedError(111, "Connection refused", address)

    monkeypatch.setattr(av, "open", refuse)


@pytest.mark.parametrize(
    "line",
    [
        "detect dots.cfg dots.weights URL --cpu --json out.json",
        "detect dots.cfg dots.weights a.jpg URL",
        "detect dots.cfg dots.weights list.txt",
        "detect dots.cfg URL",
        "detect dots.cfg URL a.jpg",
        "detect dots.cfg dots.weights a.jpg --out URL",
        "detect dots.cfg dots.weights --thresh URL",
        "detector demo dots.data dots.cfg dots.weights URL --cpu",
        "detector demo dots.data dots.cfg dots.weights -c URL",
        "detector demo dots.data dots.cfg dots.weights a.mp4 URL",
        "detector demo dots.data dots.cfg dots.weights -out_filename URL",
        "detector demo dots.data dots.cfg dots.weights -http_post_host URL",
        "detector test dots.data dots.cfg dots.weights URL",
        "classify dots.cfg dots.weights URL",
        "check dots.data",
        "models fetch URL",
        "URL",
    ],
)
def test_no_command_repeats_a_secret(detect, capsys, line):
    Path("dots.data").write_text("classes=2\ntrain=list.txt\n")
    for address in SECRETIVE:
        Path("list.txt").write_text(f"{address}\n")
        status, out, err = run_nd(capsys, *(word.replace("URL", address) for word in line.split()))
        written = [path.read_text() for path in Path().glob("*.json")]
        said = "".join([out, err, *written, *map(str, Path().rglob("*"))])
        assert status
        assert "sesame" not in re.sub(r"[\s│]", "", said), address


def test_python_does_not_repeat_a_secret(detect):
    net = nd.load("dots.cfg", "dots.weights", device="cpu")
    for address in SECRETIVE:
        for call in net.detect, nd.load:
            with pytest.raises(nd.DarknetError) as caught:
                call(address)
            assert "sesame" not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        (
            "rtsp://me:x@cam.local:554/Streaming/Channels/101",
            "rtsp://cam.local:554/Streaming/Channels/101",
        ),
        ("http://[::1]:80/video.mjpg?key=x", "http://[::1]:80/video.mjpg"),
        ("rtsp://10.0.0.2/admin/12345/stream", "rtsp://10.0.0.2/..."),
        ("rtsp://me:p@ss/word@10.0.0.2/live", "rtsp://10.0.0.2/live"),
        ("rtsp://me:p@ss/word@cam.local/live", "rtsp://..."),
        ("udp://@239.0.0.1:1234", "udp://239.0.0.1:1234"),
    ],
)
def test_what_is_harmless_is_shown(address, shown):
    assert str(Address(address)) == shown


@pytest.mark.parametrize(
    "address", ["udp://:1234", "udp://@:1234", "http://nas/me@example.com/a.mp4?b=c:d@e"]
)
def test_a_standard_address_keeps_its_meaning(address):
    assert Address(address).escaped() == address.replace("//@", "//")


@settings(derandomize=True, database=None, deadline=None)
@given(
    st.text("Z7@/#?:&=%. ", max_size=12),
    st.sampled_from(["cam", "cam.local:554", "10.0.0.2", "[::1]:80"]),
    st.sampled_from(["me:{0}@{1}/live", "{1}/live?pwd={0}", "me:{0}@{1}/password={0}/live"]),
)
def test_no_part_of_any_password_is_shown(password, server, form):
    address = f"rtsp://{form.format(password, server)}"
    for shown in repr(Address(address)), without_secrets(Path(address)):
        assert not {"Z", "7"} & set(shown)

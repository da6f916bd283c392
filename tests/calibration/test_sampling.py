"""Which of the user's pictures a calibration reads."""

from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np
import pytest
from PIL import Image

from numba_darknet.calibration import pictures
from numba_darknet.calibration.pictures import gather, sample


def grey(level):
    return np.full((32, 32, 3), level, np.uint8)


def levels(sources, most, faults=None):
    found = sample(gather(sources), most, 3, [] if faults is None else faults)
    return [round(pixels.mean()) for pixels in found]


def film(name, count, key_interval):
    """Frame n has the grey level 2n."""
    with av.open(name, "w") as container:
        options = {"g": str(key_interval), "sc_threshold": "0", "crf": "4"}
        stream = container.add_stream("libx264", 10, options)
        stream.width = stream.height = 32
        for number in range(count):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(grey(2 * number), "rgb24")))
        container.mux(stream.encode(None))
    return name


def test_pictures_are_taken_evenly_and_the_others_are_not_read():
    for number in range(20):
        if number % 5 == 2:
            Image.fromarray(grey(number)).save(f"{number:02}.png")
        else:
            Path(f"{number:02}.png").write_text("broken")
    faults = []
    assert (levels(".", 4, faults), faults) == ([2, 7, 12, 17], [])
    assert (levels("*.png", 32, faults), len(faults)) == ([2, 7, 12, 17], 16)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
@pytest.mark.parametrize(
    ("key_interval", "frames"),
    [(200, [12, 37, 62, 87]), (5, [10, 35, 60, 85])],
    ids=["one", "many"],
)
def test_frames_come_from_all_over_a_video(name, key_interval, frames):
    assert levels(film(name, 100, key_interval), 4) == pytest.approx(2 * np.array(frames), abs=2)


def test_videos_share_what_the_pictures_leave():
    sources = film("a.mp4", 100, 200), film("b.mp4", 2, 200), grey(255)
    assert levels(sources, 9) == pytest.approx([24, 74, 124, 174, 0, 2, 255], abs=2)


def test_a_broken_video_is_a_fault():
    Path("a.mp4").write_bytes(Path(film("a.mp4", 9, 5)).read_bytes()[:200])
    faults = []
    assert levels(["a.mp4", grey(9)], 4, faults) == [9]
    assert [str(fault).partition(":")[0] for fault in faults] == ["a.mp4"]


def test_a_camera_gives_two_pictures_a_second_until_there_are_enough(monkeypatch):
    def frames_of(source, stopped):
        for number in range(256):
            yield SimpleNamespace(time=Fraction(number, 10), as_shown=lambda n=number: grey(n))

    monkeypatch.setattr(pictures, "frames_of", frames_of)
    assert levels("camera:0", 4) == [0, 5, 10, 15]

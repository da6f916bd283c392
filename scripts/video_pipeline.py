"""Shows that `nd detect` overlaps its stages, and that its memory does not grow with a video.

Usage: python scripts/video_pipeline.py CFG WEIGHTS PICTURE [--size 1280x720] [--frames 300]

The video is a pan across PICTURE. Each stage is timed alone and the whole job in turn with them,
so that other load on the machine falls on all alike.
"""

import argparse
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import numpy as np
from PIL import Image

import numba_darknet as nd
from numba_darknet.cli.options import parse_size
from numba_darknet.formats.pictures import read_picture
from numba_darknet.inference.detection_job import DetectionJob, Watcher
from numba_darknet.inference.network import Network
from numba_darknet.inference.predictions import plan_items, save_drawing
from numba_darknet.profiling.race.machine import describe_machine
from numba_darknet.video.reading import read_video
from numba_darknet.video.sources import Source, Video
from numba_darknet.video.writing import VideoWriter

ND = [sys.executable, "-c", "from numba_darknet.cli import main; main()"]
PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)
RUNS = 5
LONGER = 10  # times, for the second measurement of memory
Seconds = dict[str, float]


def pan(picture: Path, size: tuple[int, int], count: int) -> Iterator[Image.Image]:
    margin = size[0] // 8
    scene = Image.fromarray(read_picture(picture)).resize((size[0] + margin, size[1]))
    for number in range(count):
        left = abs(number % (2 * margin) - margin)
        yield scene.crop((left, 0, left + size[0], size[1]))


def film(path: Path, picture: Path, size: tuple[int, int], count: int) -> Path:
    with av.open(path, "w") as container:
        stream = container.add_stream("h264", 30, {"preset": "veryfast"})
        stream.width, stream.height = size
        for image in pan(picture, size, count):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.asarray(image), "rgb24")))
        container.mux(stream.encode(None))
    return path


@contextmanager
def timing(seconds: Seconds, stage: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    seconds[stage] += time.perf_counter() - start


def video_in_turn(net: Network, video: Path, out: Path) -> Seconds:
    """FFmpeg's own threads still decode and encode in the background here."""
    seconds: Seconds = defaultdict(float)
    frames = read_video(video)
    frame = next(frames, None)
    assert frame
    with closing(VideoWriter(out / "in-turn.mp4", frame)) as writer:
        while frame:
            with timing(seconds, "network"):
                found = net.detect(frame.pixels)
            with timing(seconds, "draw"):
                image = nd.draw(frame.pixels, found)
            with timing(seconds, "write"):
                writer.add(frame, lambda: image)  # noqa: B023 (it is called at once)
            with timing(seconds, "read"):
                frame = next(frames, None)
    return seconds


def pictures_in_turn(net: Network, pictures: list[Path], out: Path) -> Seconds:
    seconds: Seconds = defaultdict(float)
    for picture in pictures:
        with timing(seconds, "read"):
            pixels = read_picture(picture)
        with timing(seconds, "network"):
            found = net.detect(pixels)
        with timing(seconds, "draw"):
            image = nd.draw(pixels, found)
        with timing(seconds, "write"):
            save_drawing(out / picture.name, image)
    return seconds


def compare(
    net: Network, sources: list[Source], count: int, out: Path, in_turn: Callable[[], Seconds]
) -> None:
    runs = []
    for _ in range(RUNS):
        seconds = in_turn()
        seconds["one after another"] = sum(seconds.values())
        with timing(seconds, "overlapped"):
            DetectionJob(net, Watcher()).run(plan_items(sources, out))
        runs.append(seconds)
    for stage in runs[0]:
        times = [1000 * run[stage] / count for run in runs]
        spread = f"{min(times):.1f} to {max(times):.1f}"
        print(f"  {stage:18} {statistics.median(times):6.1f} ms each ({spread})")


def peak_megabytes(command: list[str]) -> float:
    """Through a small go-between, since a child's peak starts at that of its parent."""
    done = subprocess.run([sys.executable, "-c", PEAK, *command], capture_output=True, check=True)
    return int(done.stdout.split()[-1]) / (1 << 20 if sys.platform == "darwin" else 1 << 10)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in "cfg", "weights", "picture":
        parser.add_argument(name, type=Path)
    parser.add_argument("--size", type=parse_size, default=(1280, 720))
    parser.add_argument("--frames", type=int, default=300)
    parser.add_argument("--threads", type=int, help="for the network")
    given = parser.parse_args()
    print(describe_machine())
    with TemporaryDirectory() as temporary:
        folder, out = Path(temporary), Path(temporary, "out")
        out.mkdir()
        counts = given.frames, LONGER * given.frames
        videos = [film(folder / f"{n}.mp4", given.picture, given.size, n) for n in counts]
        net = nd.load(given.cfg, given.weights, device="cpu", threads=given.threads)
        net.detect(given.picture)

        print("Frames of a video")
        video = videos[0]
        compare(net, [Video(video)], given.frames, out, lambda: video_in_turn(net, video, out))
        print("JPEG pictures")
        pictures = [folder / f"{number}.jpg" for number in range(given.frames)]
        for path, image in zip(pictures, pan(given.picture, given.size, given.frames), strict=True):
            image.save(path, quality=90)
        compare(net, [*pictures], len(pictures), out, lambda: pictures_in_turn(net, pictures, out))

        print("Peak memory of nd detect, with the video and the JSON saved")
        detect = [*ND, "detect", given.cfg, given.weights, "--cpu", "--out", out]
        for count, video in zip(counts, videos, strict=True):
            command = [*detect, video, "--json", out / "result.json"]
            print(f"  {count:6} frames {peak_megabytes(list(map(str, command))):6.0f} MB")


if __name__ == "__main__":
    main()

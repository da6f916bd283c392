"""What a run costs beside its arithmetic: loading, memory and start-up. See docs/testing.md."""

import argparse
import resource
import shutil
import time
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

from numba_darknet.data.augment import Augmenter
from numba_darknet.demo.shapes import write_dataset
from numba_darknet.errors import DarknetWarning
from numba_darknet.formats.datafile import read_data
from numba_darknet.formats.labels import label_path
from numba_darknet.formats.lists import scan_list
from numba_darknet.training import inputs
from numba_darknet.training.distributed.ranks import ALONE
from numba_darknet.training.history import Metric, Record
from numba_darknet.training.observer import Observer
from numba_darknet.training.run import train

WARM_UP = 3  # iterations
STRIDED = "[conv]\nbatch_normalize=1\nfilters=16\nsize=3\nstride=2\npad=1\nactivation=leaky\n"
SMALL_DETECTOR = (
    "[net]\nbatch=4\nwidth=64\nheight=64\nchannels=3\nresize_step=8\nmosaic=1\nhue=.1\n"
    f"learning_rate=.0002\n{STRIDED * 3}[convolutional]\nfilters=8\nactivation=linear\n"
    "[yolo]\nclasses=3\nanchors=16,16\nrandom=1\n"
)


class Meter(Observer):
    """Notes the process's processor time and resident memory after each iteration."""

    def __init__(self) -> None:
        self.started_at = self.loading_seconds = 0.0
        self.times: list[tuple[float, float]] = []
        self.megabytes: list[float] = []

    def started(self, iteration: int, last_iteration: int, batch: int, metric: Metric) -> None:
        self.started_at = time.perf_counter()

    def stepped(self, record: Record) -> None:
        self.times.append((self.loading_seconds, time.process_time()))
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        self.megabytes.append(pages * resource.getpagesize() / 1e6)


def run(meter: Meter, *paths: Any, **options: Any) -> None:
    """On one thread, so that no time of idle workers counts as computing."""
    with TemporaryDirectory() as out:
        train(*paths, out=out, clear=True, cpu=True, threads=1, _observer=meter, **options)


def loading_share(paths: list[Path], iterations: int, cached: bool) -> float:
    meter, fill, budget = Meter(), Augmenter.fill, inputs.cache_budget(ALONE) if cached else 0

    def timed_fill(*arguments: Any) -> Any:
        start = time.thread_time()
        boxes = fill(*arguments)
        meter.loading_seconds += time.thread_time() - start
        return boxes

    with (
        patch.object(Augmenter, "fill", timed_fill),
        patch.object(inputs, "cache_budget", lambda _: budget),
    ):
        run(meter, *paths, max_batches=WARM_UP + iterations + 1)
    first, last = meter.times[WARM_UP - 1], meter.times[-2]  # the last iteration also saves
    return (last[0] - first[0]) / (last[1] - first[1])


def memory_over(iterations: int) -> list[float]:
    with TemporaryDirectory() as name:
        data, cfg = write_dataset(Path(name), train=40, valid=10, seed=0).data, Path(name, "a.cfg")
        cfg.write_text(SMALL_DETECTOR)
        # The allocator keeps the canvas of a process's second chart. As charts go by the clock,
        # that would be one step of 10 MB at an unforeseeable iteration.
        for _ in range(2):
            run(Meter(), data, cfg, max_batches=1, map=True)
        run(meter := Meter(), data, cfg, max_batches=iterations, map_every=100)
    return meter.megabytes


def start_up_seconds(paths: list[Path], copies: int) -> float:
    """Up to the first iteration. The pictures are copied, so that each is a file to decode."""
    data = read_data(paths[0])
    pictures, _ = scan_list(data.require("train"), data.path.parent)
    with TemporaryDirectory() as name:
        listed = []
        for number, picture in enumerate(list(pictures) * copies):
            listed.append(shutil.copy(picture, Path(name, f"{number}{picture.suffix}")))
            if (labels := label_path(picture)).exists():
                shutil.copy(labels, Path(name, f"{number}.txt"))
        Path(name, "train.list").write_text("".join(f"{path}\n" for path in listed))
        Path(name, "a.data").write_text(f"train={Path(name, 'train.list')}\n")
        start = time.perf_counter()
        run(meter := Meter(), Path(name, "a.data"), *paths[1:], max_batches=1)
    return meter.started_at - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cost", choices=["loading", "memory", "start-up"])
    parser.add_argument("paths", nargs="*", type=Path, metavar="DATA CFG [WEIGHTS]")
    parser.add_argument("--iterations", type=int, help="default: 15, or 2000 for memory")
    arguments = parser.parse_args()
    if arguments.cost != "memory" and len(arguments.paths) < 2:
        parser.error(f"{arguments.cost} needs DATA and CFG")
    warnings.simplefilter("ignore", DarknetWarning)
    if arguments.cost == "loading":
        for cached, kind in (True, "pictures cached"), (False, "decoded at each draw"):
            share = loading_share(arguments.paths, arguments.iterations or 15, cached)
            print(f"{kind}: {share:.1%} of an iteration's processor time")
    elif arguments.cost == "memory":
        megabytes = memory_over(arguments.iterations or 2000)
        for tenth in range(1, 11):
            iteration = max(1, len(megabytes) * tenth // 10)
            print(f"iteration {iteration}: {megabytes[iteration - 1]:.1f} MB resident")
    else:
        start_up_seconds(arguments.paths, 1)  # loads the kernels, which happens once in a process
        short, long = (start_up_seconds(arguments.paths, copies) for copies in (1, 10))
        print(f"the list: {short:.2f} s; ten times as long: {long:.2f} s, {long / short:.1f} times")


if __name__ == "__main__":
    main()

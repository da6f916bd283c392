"""Detecting in several pictures at once, each on its own share of a network's threads.

Threads that share one picture wait for each other after every launch, and stand idle while Python
decodes the boxes. Copies of the network that work side by side do neither. They run the same
launches on the same packed weights, so their results are the same to the bit.
"""

from collections.abc import Callable, Generator, Sequence
from pathlib import Path
from queue import SimpleQueue
from typing import TypeVar

from numba_darknet.data.batching import Pixels
from numba_darknet.inference.network import Network
from numba_darknet.kernels.tensor import ceil_div
from numba_darknet.system.background import Task, work_ahead
from numba_darknet.targets.cpu.target import CpuTarget

Result = TypeVar("Result")

# With fewer, the copies that stand idle at the end lose more than the others have gained.
LEAST_PICTURES_EACH = 8
# A thread with more than this to do for each picture hardly waits, so there is nothing to gain.
MOST_FLOPS_A_THREAD = 2e9
# Each copy holds a decoded picture, and needs the GIL for its boxes.
MOST_COPIES = 16
MEMORY_SHARE = 0.25  # of the free memory, for the activations of all copies
LEAST_AHEAD = 2


def detect_ahead(
    net: Network,
    paths: Sequence[Path],
    read: Callable[[Path], Pixels],
    detect: Callable[[Network, Pixels], Result],
) -> Generator[Task[tuple[Pixels, Callable[[], Result]]]]:
    """A task for each path, in order: its pixels, and a call that gives what `detect` found.

    The task raises the errors of `read`, and the call those of `detect`. Without copies, the call
    itself detects, in the caller's thread, as a GPU and a recurrent network need.
    """
    copies = copies_of(net, len(paths))
    idle: SimpleQueue[Network] = SimpleQueue()
    for copy in copies:
        idle.put(copy)

    def work(path: Path) -> tuple[Pixels, Callable[[], Result]]:
        pixels = read(path)
        if not copies:
            return pixels, lambda: detect(net, pixels)
        copy = idle.get()
        task = Task(lambda: detect(copy, pixels))
        task.run()
        idle.put(copy)
        return pixels, task.result

    return work_ahead(work, paths, len(copies) + max(LEAST_AHEAD, len(copies) // 2))


def copies_of(net: Network, pictures: int) -> list[Network]:
    """Those that share out the network's threads, or none where one at a time is as quick."""
    engine, target = net.engine, net.engine.target
    if not isinstance(target, CpuTarget) or engine.graph.recurrent or engine.plan.states:
        return []
    if sum(launch.flops for launch in engine.plan.forward) > MOST_FLOPS_A_THREAD * target.threads:
        return []
    most = min(target.threads, MOST_COPIES, pictures // LEAST_PICTURES_EACH)
    if most > 1:
        most = int(min(most, MEMORY_SHARE * target.free_bytes() / engine.memory.private_bytes))
    if most < 2:
        return []
    threads = ceil_div(target.threads, most)
    # Some get a thread less than others, so that every thread has work.
    count = ceil_div(target.threads, threads)
    shares = ((target.threads + index) // count for index in range(count))
    return [Network(engine.sharing_weights(target.with_threads(n)), net.names) for n in shares]

"""`nd.Tracker` against a public ByteTrack on synthetic scenes; its time and its memory.

Usage: python scripts/tracking_race.py [accuracy] [time] [memory]

The public tracker is the package cjm-byte-track, and motmetrics does the scoring. Both come with
the `test` extra.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.typing import NDArray

import numba_darknet as nd
from numba_darknet.postprocess.overlap import edges, iou
from numba_darknet.postprocess.results import corners

SIZE = np.array([1920, 1080])
Array = NDArray[np.float64]
Boxes = tuple[list[int], Array]  # ids, and rows of centre and size as fractions of the picture
Update = Callable[[list[nd.Detection]], Boxes]
Frame = tuple[Boxes, list[nd.Detection]]  # the truth, and what a detector makes of it


@dataclass(frozen=True)
class Scene:
    objects: int
    speed: float = 4  # the greatest, in pixels a frame
    swerve: float = 0.05  # the deviation of a frame's change of velocity
    jitter: float = 0.03  # the deviation of a detection, as a share of the box
    misses: float = 0.05
    false_alarms: float = 1  # in a frame
    confidence: float = 0.8


SCENES = {
    "sparse": Scene(10),
    "crowded": Scene(100, false_alarms=5),
    "fast": Scene(30, speed=20, swerve=0.5),
    "poor detector": Scene(30, jitter=0.07, misses=0.2, false_alarms=8, confidence=0.6),
}


def frames(scene: Scene, seed: int) -> Iterator[Frame]:
    """Objects cross each other, hide for up to 20 frames, dip in confidence, leave and arrive."""
    rng, count = np.random.default_rng(seed), scene.objects
    ids, next_id = np.arange(count), count
    centres = rng.uniform(0, SIZE, (count, 2))
    sizes = rng.uniform([30, 60], [90, 180], (count, 2))
    velocities = rng.uniform(-scene.speed, scene.speed, (count, 2))
    hidden, dipped = np.zeros((2, count), int)
    while True:
        velocities += rng.normal(0, scene.swerve, (count, 2))
        centres += velocities
        for index in np.flatnonzero(((centres < 0) | (centres > SIZE)).any(axis=1)):
            ids[index], next_id = next_id, next_id + 1
            centres[index] = rng.uniform(0, SIZE)
            velocities[index] = rng.uniform(-scene.speed, scene.speed, 2)
        for left in hidden, dipped:
            left[:] = np.where(rng.random(count) < 0.01, rng.integers(3, 21, count), left - 1)
        truth = np.hstack([centres / SIZE, sizes / SIZE])
        seen = truth + rng.normal(0, scene.jitter, (count, 4)) * np.tile(truth[:, 2:], 2)
        scores = rng.normal(scene.confidence, 0.1, count).clip(0.11, 0.99)
        scores = np.where(dipped > 0, rng.uniform(0.11, 0.4, count), scores)
        is_seen = (hidden <= 0) & (rng.random(count) > scene.misses)
        alarms = rng.poisson(scene.false_alarms)
        false = rng.uniform([0, 0, 30, 60], [*SIZE, 90, 180], (alarms, 4)) / np.tile(SIZE, 2)
        boxes = np.vstack([seen[is_seen], false]).tolist()
        scores = np.concatenate([scores[is_seen], rng.uniform(0.11, 0.65, alarms)])
        found = [
            nd.Detection(0, "thing", score, tuple(box), corners(box, (1920, 1080)))
            for score, box in sorted(zip(scores.tolist(), boxes, strict=True), reverse=True)
        ]
        yield (ids.tolist(), truth), found


def ours() -> Update:
    tracker = nd.Tracker()

    def update(found: list[nd.Detection]) -> Boxes:
        tracked = tracker.update(found)
        return [one.track_id or 0 for one in tracked], np.array([one.box for one in tracked])

    return update


def public(thresh: float) -> Update:
    from cjm_byte_track.core import BYTETracker

    tracker = BYTETracker(track_thresh=thresh, track_buffer=30, match_thresh=0.8, frame_rate=30)

    def update(found: list[nd.Detection]) -> Boxes:
        rows = np.array([(*one.xyxy, one.confidence) for one in found]).reshape(-1, 5)
        tracks = tracker.update(rows, SIZE[::-1], SIZE[::-1])
        boxes = np.array([track.tlwh for track in tracks]).reshape(-1, 4)
        boxes[:, :2] += boxes[:, 2:] / 2
        return [track.track_id for track in tracks], boxes / np.tile(SIZE, 2)

    return update


def idf1(update: Update, video: Iterable[Frame]) -> float:
    """In percent, where boxes match at an IoU of 0.5."""
    import motmetrics

    events = motmetrics.MOTAccumulator(auto_id=True)
    for (true_ids, truth), found in video:
        ids, boxes = update(found)
        overlap = iou(edges(truth)[:, :, None], edges(boxes)[:, None])
        events.update(true_ids, ids, np.where(overlap >= 0.5, 1 - overlap, np.nan))
    return 100 * float(motmetrics.metrics.create().compute(events, metrics=["idf1"]).idf1.iloc[0])


def race(scene: Scene, seed: int, length: int) -> tuple[float, float]:
    """Our IDF1, and the public tracker's with the better of its two usual thresholds."""
    video = list(islice(frames(scene, seed), length))
    return idf1(ours(), video), max(idf1(public(thresh), video) for thresh in (0.25, 0.5))


def show_accuracy() -> None:
    print("IDF1, the mean of 3 seeds of 300 frames: nd.Tracker, public ByteTrack")
    for name, scene in SCENES.items():
        own, other = np.mean([race(scene, seed, 300) for seed in range(3)], axis=0)
        print(f"  {name:14} {own:5.1f} {other:5.1f}", flush=True)


def show_time() -> None:
    video = [found for _, found in islice(frames(Scene(100, false_alarms=5), 0), 500)]
    print("Milliseconds a frame for 100 objects: median, 5th and 95th percentile")
    for name, update in ("nd.Tracker", nd.Tracker().update), ("public", public(0.25)):
        times = []
        for found in video:
            start = time.perf_counter()
            update(found)
            times.append(1000 * (time.perf_counter() - start))
        low, *_, high = statistics.quantiles(times, n=20)
        print(f"  {name:14} {statistics.median(times):5.2f} {low:5.2f} {high:5.2f}", flush=True)


def show_memory() -> None:
    import resource

    tracker = nd.Tracker(line=(960, 0, 960, 1080))
    print("Frames, objects so far, Python's live memory blocks, and the process's peak in MB")
    for number, (_, found) in enumerate(islice(frames(Scene(10, speed=20), 0), 100_000), start=1):
        tracker.update(found)
        if number in (1000, 10_000, 50_000, 100_000):
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            peak_mb = peak / (1e6 if sys.platform == "darwin" else 1e3)
            objects, blocks = tracker.counts.total(), sys.getallocatedblocks()
            print(f"  {number:7,} {objects:7,} {blocks:9,} {peak_mb:6.1f}", flush=True)


def main() -> None:
    parts = {"accuracy": show_accuracy, "time": show_time, "memory": show_memory}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="|".join(parts), help="default: all")
    chosen = parser.parse_args().parts or list(parts)
    if unknown := set(chosen) - set(parts):
        parser.error(f"unknown part: {unknown.pop()}")
    for part in chosen:
        parts[part]()


if __name__ == "__main__":
    main()

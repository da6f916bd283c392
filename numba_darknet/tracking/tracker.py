"""`Tracker`: an id for each object, from its first frame to its last."""

from collections import Counter, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain, compress

import numpy as np

from numba_darknet.errors import Place
from numba_darknet.postprocess.neighbours import Indices
from numba_darknet.postprocess.results import Detection, detection_list
from numba_darknet.tracking.association import Boxes, associate
from numba_darknet.tracking.crossing import Line, Passage, Point
from numba_darknet.tracking.motion import Motion

WEAKEST = 0.1  # a detection of less confidence is no use even for continuing a track
PATIENCE = 30
_TRAIL_FRAMES = 30
# A new track is confirmed by two or more detections whose confidences add up to this. Until then
# it ends after more than _NEW_PATIENCE frames without one.
_EVIDENCE = 1.0
_NEW_PATIENCE = 1
_SMALLEST, _LARGEST = 1e-7, 1e6  # in pictures; only a diverged network predicts other boxes
_SCORE_GAIN = 0.2


@dataclass(slots=True)
class _Track:
    id: int = 0  # until it is confirmed
    votes: dict[str, float] = field(default_factory=dict)  # the confidences of each class, summed
    boxes: deque[Sequence[float]] = field(default_factory=lambda: deque(maxlen=_TRAIL_FRAMES))
    passage: Passage = field(default_factory=Passage)

    @property
    def name(self) -> str:
        return max(self.votes, key=self.votes.__getitem__)


class Tracker:
    """Follows the objects of one video. Give `update` the detections of every frame, in order.

    A detection above `thresh` can start a track. Weaker ones only continue a track, so detect with
    a threshold of 0.1. An object keeps its id while it is missing for up to `patience` frames.
    `line` is (x1, y1, x2, y2) in pixels, for `crossings`.
    """

    def __init__(
        self,
        thresh: float = 0.25,
        patience: int = PATIENCE,
        line: Sequence[float] | None = None,
        _first_id: int = 1,
    ) -> None:
        if not isinstance(thresh, int | float | np.floating) or not 0 <= thresh <= 1:
            raise Place("thresh").error(f"{thresh!r} will not do.", "Give a number from 0 to 1.")
        if not isinstance(patience, int | np.integer) or not 0 <= patience < 2**31:
            raise Place("patience").error(f"{patience!r} will not do.", "Give a number of frames.")
        self.thresh, self.patience = float(thresh), int(patience)
        self._line = None if line is None else Line(line, Place("line"))
        self.line = self._line.ends if self._line else None
        self._next_id, self._is_first_frame = _first_id, True
        self._motion, self._tracks = Motion(), list[_Track]()
        # For each track: the frames since it was seen, and the other fields of `Boxes`.
        self._missed, self._class_ids = np.empty(0, np.int64), np.empty(0, np.intp)
        self._scores, self._is_confirmed = np.empty(0), np.empty(0, np.bool_)
        self._ended: Counter[tuple[str | None, str]] = Counter()  # by direction and name

    def update(self, detections: Iterable[Detection]) -> list[Detection]:
        """Those of one frame's detections that have a track, in their order, with `track_id` set.

        After the first frame, a new object gets its id when it is seen for the second time, or a
        little later if its confidence is below 0.5.
        """
        given = detection_list(detections)
        values = chain.from_iterable([one.box for one in given])
        boxes = np.fromiter(values, float).reshape(-1, 4).T.copy()
        scores = np.array([one.confidence for one in given], float)
        is_usable = (np.abs(boxes).max(axis=0) < _LARGEST) & (boxes[2:].min(axis=0) > _SMALLEST)
        is_usable &= (scores >= 0) & (scores < np.inf)
        if not is_usable.all():
            return self.update(compress(given, is_usable))
        class_ids = np.array([one.class_id for one in given], np.intp)
        found = Boxes(boxes, class_ids, scores, scores > self.thresh)

        tracks = Boxes(self._motion.predict(), self._class_ids, self._scores, self._is_confirmed)
        continued, matched, new = associate(tracks, found, self._missed > 0)
        self._motion.correct(continued, boxes.take(matched, 1))
        self._missed += 1
        self._missed[continued], self._class_ids[continued] = 0, class_ids[matched]
        self._motion.note_hiding(self._missed > 0)
        self._scores[continued] += _SCORE_GAIN * (scores[matched] - self._scores[continued])

        first_new = len(self._tracks)
        self._tracks += [_Track() for _ in range(len(new))]
        owners = np.full(len(given), -1)
        owners[matched], owners[new] = continued, np.arange(first_new, len(self._tracks))
        tracked = self._note(given, owners.tolist())
        self._renew(found, new)
        self._is_first_frame = False
        return tracked

    @property
    def counts(self) -> Counter[str]:
        """The distinct objects so far, by name. Each counts under its most confident class."""
        return self._tally(None)

    @property
    def crossings(self) -> dict[str, Counter[str]]:
        """The objects that have crossed `line`, by direction and name.

        The directions are "left" and "right" for an upright line, else "up" and "down". An object
        counts at most once in each.
        """
        return {way: self._tally(way) for way in (self._line.directions if self._line else ())}

    @property
    def trails(self) -> dict[int, list[Point]]:
        """For each id of the last frame, its latest centres in pixels, for `draw`."""
        return {
            track.id: [((x1 + x2) / 2, (y1 + y2) / 2) for x1, y1, x2, y2 in track.boxes]
            for track in compress(self._tracks, self._is_confirmed & (self._missed == 0))
        }

    def _note(self, given: list[Detection], owners: list[int]) -> list[Detection]:
        """Adds each detection to its track, and gives ids to the tracks that have earned one."""
        tracked = []
        for one, owner in zip(given, owners, strict=True):
            if owner < 0:
                continue
            track = self._tracks[owner]
            track.votes[one.name] = track.votes.get(one.name, 0.0) + one.confidence
            track.boxes.append(one.xyxy)
            if self._line:
                self._line.follow(track.passage, one.xyxy)
            if not track.id:
                is_proven = len(track.boxes) > 1 and sum(track.votes.values()) >= _EVIDENCE
                if not (is_proven or self._is_first_frame):
                    continue
                track.id, self._next_id = self._next_id, self._next_id + 1
            tracked.append(
                Detection(one.class_id, one.name, one.confidence, one.box, one.xyxy, track.id)
            )
        return tracked

    def _renew(self, found: Boxes, new: Indices) -> None:
        """Ends the tracks that have been missing for too long, and adds the arrays of new ones."""
        limits = np.where(self._is_confirmed, self.patience, min(self.patience, _NEW_PATIENCE))
        kept = self._missed <= limits
        if len(new) or not kept.all():
            for index in (~kept).nonzero()[0].tolist()[::-1]:
                if (ended := self._tracks.pop(index)).id:
                    self._ended.update(
                        (way, ended.name) for way in (None, *ended.passage.directions)
                    )
            self._motion.renew(kept, found.boxes.take(new, 1))
            self._class_ids = np.concatenate((self._class_ids[kept], found.class_ids[new]))
            self._scores = np.concatenate((self._scores[kept], found.scores[new]))
            self._missed = np.concatenate((self._missed[kept], np.zeros(len(new), np.int64)))
        self._is_confirmed = np.array([track.id for track in self._tracks], np.bool_)

    def _tally(self, direction: str | None) -> Counter[str]:
        counts = Counter({name: n for (way, name), n in self._ended.items() if way == direction})
        for track in compress(self._tracks, self._is_confirmed):
            if direction is None or direction in track.passage.directions:
                counts[track.name] += 1
        return counts

"""Collecting a detector's mistakes: all of them as CSV, and the worst pictures for the gallery."""

import heapq
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from numba_darknet.evaluation.confusion import FALSE_ALARM, MISSED, RIGHT, WRONG_CLASS, Pair
from numba_darknet.formats.csv_rows import csv_line

KINDS = MISSED, FALSE_ALARM, WRONG_CLASS
RANKINGS = "all", *KINDS
PICTURES_PER_RANKING = 15
_COLUMNS = "filename,mistake,labelled,detected,confidence,center_x,center_y,width,height"


class Case(NamedTuple):
    number: int  # among the pictures with a mistake
    picture: Path
    pairs: list[Pair]


class Mistakes:
    def __init__(self, names: Sequence[str]) -> None:
        self.pictures = 0  # with a mistake
        self._names = names
        self._lines = [csv_line(_COLUMNS.split(","))]
        self._worst: dict[str, list[tuple[float, int, Case]]] = {key: [] for key in RANKINGS}

    def add(self, picture: Path, pairs: list[Pair]) -> None:
        if not (wrong := [pair for pair in pairs if pair.kind != RIGHT]):
            return
        for pair in wrong:
            classes = (None if i is None else self._names[i] for i in (pair.truth, pair.detected))
            numbers = (None if x is None else round(x, 6) for x in (pair.confidence, *pair.box))
            self._lines.append(csv_line([str(picture), pair.kind, *classes, *numbers]))
        case = Case(self.pictures, picture, pairs)
        self.pictures += 1
        for ranking, heap in self._worst.items():
            if badness := sum(_weight(pair) for pair in wrong if ranking in ("all", pair.kind)):
                heapq.heappush(heap, (badness, -case.number, case))
                if len(heap) > PICTURES_PER_RANKING:
                    heapq.heappop(heap)

    def worst(self, ranking: str) -> list[Case]:
        return [case for *_, case in sorted(self._worst[ranking], reverse=True)]

    def as_csv(self) -> bytes:
        return "".join(self._lines).encode(errors="backslashreplace")


def _weight(pair: Pair) -> float:
    """The surer the model is of a mistake, the likelier it is that the label is at fault."""
    return 1 if pair.confidence is None else pair.confidence

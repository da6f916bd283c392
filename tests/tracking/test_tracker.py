import gc
import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

import numba_darknet as nd
from numba_darknet.tracking.assignment import best_matching

NAMES = "dog", "cat"


def at(x, y=500, confidence=0.9, class_id=0, w=60, h=100):
    """In a picture of 1000 x 1000 pixels."""
    box, xyxy = (x / 1e3, y / 1e3, w / 1e3, h / 1e3), (x - w / 2, y - h / 2, x + w / 2, y + h / 2)
    return nd.Detection(class_id, NAMES[class_id], confidence, box, xyxy)


def ids(frames, tracker=None):
    tracker = tracker or nd.Tracker()
    return [[one.track_id for one in tracker.update(frame)] for frame in frames]


def test_detections_come_back_as_they_are_with_an_id():
    found = [at(100), at(300, class_id=1, confidence=0.5)]
    assert nd.Tracker().update(iter(found)) == [replace(found[i], track_id=i + 1) for i in (0, 1)]
    assert found[0].track_id is None


def test_objects_that_pass_each_other_keep_their_ids():
    assert ids([at(100 + 10 * t), at(500 - 10 * t, 505)] for t in range(40)) == [[1, 2]] * 40


@pytest.mark.parametrize(("gap", "last"), [(10, 1), (11, 2)])
def test_an_id_outlasts_a_gap_of_patience_frames(gap, last):
    frames = [[] if 10 <= t < 10 + gap else [at(100 + 12 * t)] for t in range(30)]
    assert ids(frames, nd.Tracker(patience=10))[-1] == [last]


@pytest.mark.parametrize(("speed", "pillar"), [(3, 70), (6, 80), (6, 120), (10, 150)])
def test_an_object_that_passes_behind_a_pillar_keeps_its_id(speed, pillar):
    tracker = nd.Tracker()
    for left in range(200, 750, speed):
        pieces = (left, min(left + 60, 450)), (max(left, 450 + pillar), left + 60)
        tracker.update([at((a + b) / 2, w=b - a) for a, b in pieces if b - a > 20])
    assert tracker.counts == {"dog": 1}


def test_a_weak_detection_continues_a_track_and_starts_none():
    frames = [
        [at(100 + 5 * t, confidence=0.15 if t > 2 else 0.9), at(800, 200, 0.2)] for t in range(50)
    ]
    assert ids(frames) == [[1]] * 50


def test_a_newcomer_needs_a_second_sighting_and_a_false_alarm_uses_up_no_id():
    assert ids([[], [at(100)], [], [], [at(700)], [at(702)]]) == [[]] * 5 + [[1]]


def test_an_object_that_moves_by_its_own_width_is_followed():
    assert ids([at(50 + 65 * t)] for t in range(12)) == [[1]] * 12


def test_a_wavering_or_second_class_is_the_same_object():
    tracker = nd.Tracker()
    both = [at(100), at(100, confidence=0.6, class_id=1)]
    assert ids([both, both, [at(101, class_id=1)], both, both], tracker) == [[1]] * 5
    assert tracker.counts == {"dog": 1}


def test_a_box_around_a_part_or_a_group_gets_no_id():
    pair, head, group = [at(100), at(170)], at(100, 475, 0.6, w=40, h=45), at(135, w=135, h=105)
    assert ids([[*pair, head]] * 3 + [[*pair, group]] * 3) == [[1, 2]] * 6
    assert ids([pair[0], at(100 + 6 * t, 475, w=40, h=45)] for t in range(10))[-1] == [1, 2]


def test_a_neighbour_of_another_class_does_not_inherit_an_id():
    assert ids([[at(100)]] * 3 + [[at(125, class_id=1)]] * 2)[-2:] == [[], [2]]


@pytest.mark.parametrize("line", [(500, 300, 500, 700), (510, 700, 490, 300)])
def test_crossings_are_counted_by_direction_between_the_ends_of_the_line(line):
    tracker = nd.Tracker(line=line, patience=2)
    for t in range(40):
        goes_right, goes_left = at(300 + 10 * t, 400), at(700 - 10 * t, 650, class_id=1)
        passes_by, trembles = at(300 + 10 * t, 100), at(500 + (-1) ** t * 4, 520)
        tracker.update([goes_right, goes_left, passes_by, trembles])
    for _ in range(5):  # the same while the tracks live, and after they have ended
        assert tracker.crossings == {"left": {"cat": 1}, "right": {"dog": 1}}
        assert tracker.counts == {"dog": 3, "cat": 1}
        tracker.update([])


@pytest.mark.parametrize("line", [(0, 500, 1000, 500), (1000, 480, 0, 520)])
def test_an_object_counts_once_in_each_direction_even_if_it_crosses_unseen(line):
    tracker = nd.Tracker(line=line)
    for t in range(300):
        y = 500 - 150 * np.cos(t / 20)
        tracker.update([] if abs(y - 500) < 20 else [at(500, y)])
        if t == 60:
            assert tracker.crossings == {"up": {}, "down": {"dog": 1}}
    assert tracker.crossings == {"up": {"dog": 1}, "down": {"dog": 1}}


def test_trails_are_the_latest_centres():
    tracker = nd.Tracker()
    ids(([at(100 + t)] for t in range(50)), tracker)
    assert tracker.trails == {1: [(100 + t, 500) for t in range(20, 50)]}


def test_boxes_of_a_diverged_network_are_passed_over():
    odd = [at(np.nan), at(100, w=np.inf), at(300, w=0), at(700, confidence=np.nan)]
    assert ids([[*odd, at(500)]] * 3) == [[1]] * 3


def test_thousands_of_objects_keep_their_ids():
    grid = [(x, y) for x in range(0, 1000, 20) for y in range(0, 1000, 20)]
    frames = ([at(x + 2 * t, y, w=15, h=15) for x, y in grid] for t in range(3))
    assert ids(frames) == [list(range(1, 2501))] * 3


def test_nothing_is_kept_of_objects_that_have_left():
    tracker, blocks = nd.Tracker(line=(500, 0, 500, 1000), patience=2), []
    for t in range(1200):
        tracker.update([at(100 + 200 * (t // 4 % 5), 100 + 200 * row) for row in range(5)])
        if t in (199, 1199):
            gc.collect()
            blocks.append(sys.getallocatedblocks())
    assert tracker.counts == {"dog": 1500}
    assert blocks[1] - blocks[0] < 500  # 1,250 objects came and went


@pytest.mark.parametrize(
    "wrong",
    [
        {"thresh": 25},
        {"patience": -1},
        {"line": (1, 2, 3)},
        {"line": (0.5, 0, 0.5, 1)},
        {"line": "1299"},
    ],
)
def test_wrong_settings_are_named(wrong):
    with pytest.raises(nd.DarknetError, match=f"^{next(iter(wrong))}: "):
        nd.Tracker(**wrong)


def test_the_results_of_several_pictures_are_refused():
    with pytest.raises(nd.DarknetError, match="this one picture"):
        nd.Tracker().update([[at(100)]])


def test_the_matching_has_the_greatest_weight(rng):
    for _ in range(300):
        shape = rng.integers(1, 12, 2)
        weights = rng.integers(1, 9, shape) / 8 * (rng.random(shape) < rng.random())
        rows, columns = best_matching(*weights.nonzero(), weights[weights > 0])
        assert len(set(rows)) == len(set(columns)) == np.count_nonzero(weights[rows, columns])
        assert weights[rows, columns].sum() == weights[linear_sum_assignment(-weights)].sum()

from itertools import groupby

import pytest

from numba_darknet.profiling.race.contest import OURS, Entry, Heat, Ratio, Result, Timing
from numba_darknet.profiling.race.report import result_text
from numba_darknet.profiling.race.timing import Schedule, summarise, take_turns


def result_of(times, cores_of_others=None):
    result = Result("infer", "net", (1, 3, 8, 8), "given", {n: Entry() for n in times}, load_s=0.1)
    timings = {name: Timing(*pair, (0, 0), 1) for name, pair in times.items()}
    result.record(Heat(timings, cores_of_others))
    return result


def test_engines_take_turns_and_the_warm_up_does_not_count():
    log = []
    calls = {name: lambda name=name: log.append(name) for name in "abc"}
    heat = take_turns(calls, Schedule(rounds=2, burst_s=0, pause_s=0))
    assert "".join(name for name, _ in groupby(log)) == "abc" + "bca" + "cab"
    assert (log.count("a"), heat.timings["a"].calls) == (6, 4)


def test_samples_become_best_median_and_quartiles():
    assert summarise([5.0, 1.0, 100.0, 3.0, 2.0]) == Timing(1000, 3000, (2000, 5000), 5)


def test_each_ratio_is_to_the_peer_that_is_fastest_by_that_statistic():
    result = result_of({OURS: (1, 9), "a": (2, 8), "b": (4, 6)})
    assert result.ratios == {"best": Ratio("a", 0.5), "median": Ratio("b", 1.5)}


def test_there_is_no_ratio_without_a_peer():
    assert result_of({OURS: (1, 2)}).ratios == {}


@pytest.mark.parametrize(("cores", "warned"), [(None, False), (0.02, False), (0.9, True)])
def test_a_busy_machine_is_pointed_out(cores, warned):
    assert ("Do not trust" in result_text(result_of({OURS: (1, 2)}, cores))) == warned

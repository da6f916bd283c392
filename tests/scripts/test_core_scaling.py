import core_scaling
from support.conformance import ROOT

from numba_darknet.profiling.race.timing import Schedule


def test_the_curve_has_a_row_for_each_number_of_threads(capsys, monkeypatch):
    monkeypatch.setattr(core_scaling, "Schedule", lambda *_, **__: Schedule(1, 0, 0))
    monkeypatch.setattr(core_scaling, "PHOTO_SIZE", (64, 48))
    case = ROOT / "heads" / "yolo_basic"
    core_scaling.main([str(case / "net.cfg"), str(case / "start.weights"), "--threads", "2"])
    one, two = (line.split() for line in capsys.readouterr().out.splitlines()[2:4])
    assert (one[0], one[2], one[3]) == ("1", "1.00", "100%")
    assert (two[0], len(two)) == ("2", 6)

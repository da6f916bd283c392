import sys
from pathlib import Path

import pytest
from support.runs import make_project

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="they need /proc and mpiexec")


@pytest.mark.filterwarnings("ignore:.*valid is not set")
def test_the_measurements_run_on_a_tiny_project(tmp_path, monkeypatch):
    import scaling
    import training_costs

    make_project(tmp_path, monkeypatch)
    paths = [Path("shapes.data"), Path("tiny.cfg")]
    assert scaling.seconds_per_iteration(2, paths, iterations=2, parts=2) > 0
    assert training_costs.loading_share(paths, 20, cached=False) > 0
    assert training_costs.start_up_seconds(paths, copies=2) > 0


@pytest.mark.slow
def test_memory_is_flat_over_2000_iterations_at_changing_sizes_with_validation():
    import training_costs

    megabytes = training_costs.memory_over(2000)
    assert max(megabytes[-200:]) - max(megabytes[200:400]) < 5

import json
from pathlib import Path

import numpy as np
import pytest

from numba_darknet.formats.cfg import read_cfg
from numba_darknet.graph.net import NetOptions
from numba_darknet.training.schedule import learning_rate

CASES = json.loads((Path(__file__).parents[1] / "conformance" / "learning_rate.json").read_text())


@pytest.fixture
def net_of(tmp_path):
    def parse(**keys):
        (tmp_path / "net.cfg").write_text("[net]\n[avgpool]\n")
        return NetOptions.parse(read_cfg(tmp_path / "net.cfg", keys).net)

    return parse


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["net"].get("policy", "default"))
def test_rates_equal_darknets(net_of, case):
    net = net_of(**case["net"])
    rates = {iteration: learning_rate(net, int(iteration), 0) for iteration in case["rates"]}
    assert rates == pytest.approx(case["rates"], rel=1e-4, abs=1e-12)


def test_poly_is_zero_beyond_max_batches(net_of):
    assert learning_rate(net_of(policy="poly", power=0.9, max_batches=10), 11, 0) == 0


def test_a_steep_sigmoid_ends_at_zero(net_of):
    assert learning_rate(net_of(policy="sig", gamma=1, step=5), 100_000, 0) == 0


def test_random_rates_are_uniform_to_the_power_and_repeat_with_the_seed(net_of):
    net = net_of(policy="random", learning_rate=2, power=2)
    rates = [learning_rate(net, iteration, 1) for iteration in range(2000)]
    quartiles = np.quantile(np.sqrt(np.divide(rates, 2)), [0, 0.25, 0.5, 0.75, 1])
    assert quartiles == pytest.approx([0, 0.25, 0.5, 0.75, 1], abs=0.04)
    assert learning_rate(net, 7, 1) == rates[7] != learning_rate(net, 7, 2)

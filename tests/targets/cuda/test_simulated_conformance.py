import pytest
from support.conformance import cases, check_case

QUICK = ["layers/conv_bn"]


@pytest.mark.parametrize(
    "case", [pytest.param(c, marks=() if c in QUICK else pytest.mark.slow) for c in cases()]
)
def test_the_cuda_schedules_give_darknets_numbers(case, tmp_path):
    check_case(case, tmp_path, device="cuda-sim")

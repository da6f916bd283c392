import pytest
from support.conformance import cases, check_case


@pytest.mark.parametrize("case", cases())
def test_the_cpu_gives_darknets_numbers(case, tmp_path):
    check_case(case, tmp_path, device="cpu")

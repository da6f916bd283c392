"""scripts/refusal_times.py times the same cases."""

import os
import re
import sys
from pathlib import Path

import pytest
from fuzzing.oversized import CASES, prepare


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap on memory")
@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_input_over_a_limit_is_refused_within_two_gigabytes(case):
    done = prepare(case)()
    assert done.returncode in (1, 2)
    assert re.search(f"over the limit of {case.limit}.*\n.* --limit-scale 2 ", done.stderr)
    assert "Traceback" not in done.stderr


def test_the_flag_that_a_refusal_names_raises_the_limit_for_that_command(nd):
    Path("wide.cfg").write_text("[net]\nwidth=70000\nheight=1\nchannels=1\n[avg]")
    assert "add --limit-scale 5 " in nd("info", "wide.cfg")[2]
    assert nd("info", "wide.cfg", "--limit-scale", 5)[0] == 0
    assert nd("--limit-scale=5", "info", "wide.cfg")[0] == 0
    assert "ND_LIMIT_SCALE" not in os.environ
    assert "factor is missing" in nd("info", "wide.cfg", "--limit-scale")[2]

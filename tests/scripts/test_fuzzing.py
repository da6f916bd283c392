import random
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from fuzzing.parsers import PARSERS, prepare

from numba_darknet import DarknetError

ROOT = Path(__file__).resolve().parents[2]
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="the guard pages need Linux")


def python(*arguments):
    """In a process of its own, since a stray access ends it."""
    paths = f"import sys; sys.path[:0] = {[str(ROOT), str(ROOT / 'scripts')]}\n"
    command = [sys.executable, "-c", paths + arguments[0], *map(str, arguments[1:])]
    return subprocess.run(command, capture_output=True, text=True)


@linux_only
@pytest.mark.parametrize(
    ("device", "count", "outcome"),
    [
        ("plan", 16, "planned"),
        pytest.param("cpu", 24, "ran", marks=pytest.mark.slow),
        pytest.param("cuda-sim", 6, "ran", marks=pytest.mark.slow),
    ],
)
def test_hostile_networks_are_refused_or_stay_in_bounds(device, count, outcome):
    done = python("import fuzz_kernels; fuzz_kernels.main()", "--device", device, "--count", count)
    assert done.returncode == 0, done.stderr[-3000:]
    outcomes = dict(part.split(": ") for part in done.stdout.strip().split(", "))
    assert int(outcomes[outcome]) >= count / 2


STRAY = """
import numpy as np
from fuzzing import guards
from numba_darknet.kernels.copies import as_deposit, copy
from numba_darknet.kernels.language import Buffer, Floats
from numba_darknet.kernels.tensor import Tensor

read_at, write_at, run = map(int, sys.argv[1:])
x, y = (Tensor(1, 1, 4, 16, Floats(Buffer(64)) + at, 16) for at in (read_at, write_at))
target, memory = guards.GuardedTarget(1), np.zeros(64, np.float32)
(launch,) = target.schedule(copy(x, as_deposit(y))).launches
if run:
    target.program([launch], lambda _: memory.ctypes.data).run()
else:
    guards.check_tensors(launch)
"""


@linux_only
@pytest.mark.parametrize(
    ("read_at", "write_at", "run", "status"),
    [
        (16, 0, 1, 0),  # into the room that may be read past every buffer
        (17, 0, 1, -signal.SIGSEGV),
        (-1, 0, 1, -signal.SIGSEGV),
        (0, 1, 1, 1),
        (0, 1, 0, 1),
    ],
)
def test_the_guards_notice_one_float_too_far(read_at, write_at, run, status):
    done = python(STRAY, read_at, write_at, run)
    assert done.returncode == status, done.stderr
    assert ("OutOfBounds" in done.stderr) == (status == 1)


def test_a_state_whose_array_has_an_unclosed_header_is_damaged(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    _, members = PARSERS["state"].seeds()
    with pytest.raises(DarknetError, match="this training state is damaged"):
        PARSERS["state"].feed(members.replace(b"(2, 2), }", b"(2, 2), {"))


@pytest.mark.filterwarnings("ignore::numba_darknet.errors.DarknetWarning")
@pytest.mark.parametrize("name", PARSERS)
def test_each_parser_takes_its_first_seed_and_survives_any_beginning_of_it(
    name, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    prepare()
    parser = PARSERS[name]
    seed = next(iter(parser.seeds()))
    parser.feed(seed)
    for length in range(0, len(seed), 1 + len(seed) // 20):
        with suppress(DarknetError):
            parser.feed(seed[:length])


VALUES = [
    b"null",
    b"[]",
    b"{}",
    b'""',
    b"-1",
    b"0",
    b"1e308",
    b"NaN",
    b"true",
    b"[[1]]",
    b'"\\ud800"',
]


@pytest.mark.filterwarnings("ignore::numba_darknet.errors.DarknetWarning")
@pytest.mark.parametrize("name", ["voc", "coco", "cvat", "studio", "createml"])
def test_labels_with_odd_values_are_read_or_refused(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    prepare()
    parser, rng, refused = PARSERS[name], random.Random(0), 0
    seed = next(iter(parser.seeds()))
    patterns = rb'"[^"]*"|[-.\w]+', rb"\[[^][]*\]", rb"\{[^{}]*\}"
    tokens = [token for pattern in patterns for token in re.finditer(pattern, seed)]
    for _ in range(150):
        old = rng.choice(tokens)
        try:
            parser.feed(seed[: old.start()] + rng.choice(VALUES) + seed[old.end() :])
        except DarknetError:
            refused += 1
    assert 0 < refused < 150

import re
import subprocess
import sys

import pytest
from rich.text import Text
from support.command import run_nd

from numba_darknet.cli.darknet.flags import EVERYWHERE, RULES


def test_help_imports_neither_numpy_nor_numba():
    code = (
        "import sys; from numba_darknet.cli.app import run; status = run(['--help']);"
        "print(status, {'numpy', 'numba'} & set(sys.modules))"
    )
    out = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "detect" in out
    assert out.endswith("0 set()\n")


def test_a_command_imports_no_other_command():
    code = (
        "import sys; from numba_darknet.cli.app import run; run(['detect', '--help']);"
        "print([f'numba_darknet.cli.{name}' in sys.modules for name in ('detect', 'train', 'map')])"
    )
    out = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert out.endswith("[True, False, False]\n")


@pytest.mark.parametrize("command", RULES)
def test_each_of_darknets_flags_becomes_one_that_the_command_has(capsys, monkeypatch, command):
    monkeypatch.setenv("COLUMNS", "200")
    page = Text.from_ansi(run_nd(capsys, *command.split(), "--help").out).plain
    offered = re.findall(r"--[\w-]+", page)
    ours = {rule for rule in (EVERYWHERE | RULES[command]).values() if isinstance(rule, str)}
    assert ours <= set(offered)


def test_the_version_is_shown(capsys, monkeypatch):
    monkeypatch.setattr("importlib.metadata.version", {"numba-darknet": "1.2.3"}.get)
    assert run_nd(capsys, "--version") == (0, "numba-darknet 1.2.3\n", "")


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        ("-tresh 0.5", "Did you mean -thresh?"),
        ("-letterbox", "Did you mean -letter_box?"),
        ("-json a", "two dashes, like --json"),
        ("--nms .5 -map -clear", "-clear: nd detect has no such flag"),
        ("-thresh", "value is missing"),
        ("-thresh -dont_show", "value is missing"),
        ("-thresh 25", "thresh 0.25"),
        ("-letter_box=0", "takes no value"),
        ("-hier 0.2", "-hier 0.2: this is not supported"),
        ("--tresh 0.5", "--thresh"),
        ("--thresh 25", "--thresh 0.25"),
        ("--thresh 0,5", "--thresh 0.5"),
        ("--nms 45%", "--nms 0.45"),
        ("--thresh nan", "like 0.25"),
        ("--thresh=-1", "like 0.25"),
        ("--cpu --gpu", "only one"),
        ("--threads 0", "--threads"),
    ],
)
def test_a_wrong_flag_gets_advice(capsys, flags, advice):
    status, out, err = run_nd(capsys, "detect", "a.cfg", "a.weights", "a.jpg", *flags.split())
    assert (status, out) == (2, "")
    assert advice in err

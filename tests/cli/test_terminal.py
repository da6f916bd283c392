"""Commands whose standard streams fail, or whose terminal goes."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path

import pytest
from support.dots import RED, write_detector, write_picture

import numba_darknet
from numba_darknet.cli.app import run
from numba_darknet.inference.network import Network

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full and signals")

DETECT = ["detect", "dots.cfg", "dots.weights", "--cpu", "in"]
PROGRAM = [sys.executable, "-c", "from numba_darknet.cli import main; main()"]


@pytest.fixture(autouse=True)
def pictures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(Path(numba_darknet.__file__).parents[1]))
    write_detector(tmp_path)
    for number in range(12):
        write_picture(Path(f"in/{number}.png"), (1, 2, RED))


@contextmanager
def broken(kind):
    if kind == "pipe":
        reader, writer = os.pipe()
        os.close(reader)
    else:
        writer = os.open("/dev/full", os.O_WRONLY)
    with os.fdopen(writer, "w") as stream:
        yield stream


def entries():
    return len(json.loads(Path("r.json").read_text()))


@pytest.mark.parametrize("flags", [[], ["-ext_output"]])
@pytest.mark.parametrize(("kind", "status"), [("pipe", 0), ("full", 1)])
def test_files_are_completed_without_standard_output(capsys, flags, kind, status):
    with broken(kind) as stream, redirect_stdout(stream):
        assert run([*DETECT, "--json", "r.json", *flags]) == status
    assert entries() == len(list(Path("predictions").iterdir())) == 12
    assert ("No space left" in capsys.readouterr().err) == (kind == "full")


@pytest.mark.parametrize("kind", ["pipe", "full"])
def test_json_and_status_are_right_without_standard_error(capsys, kind):
    with broken(kind) as stream, redirect_stderr(stream):
        assert (run([*DETECT, "--json", "-"]), run([*DETECT[:-1], "gone.png"])) == (0, 2)
    assert len(json.loads(capsys.readouterr().out)) == 12


def test_a_job_that_only_prints_stops_when_its_reader_leaves(monkeypatch):
    calls = []
    monkeypatch.setattr(Network, "detect", lambda *_: calls.append(1) or [])
    with broken("pipe") as stream, redirect_stdout(stream):
        assert run([*DETECT, "--no-draw"]) == 0
    assert len(calls) == 1


def test_json_to_dev_stdout_is_appended_to_a_log():
    Path("log").write_text("earlier\n")
    with Path("log").open("a") as log:
        subprocess.run([*PROGRAM, *DETECT, "--json", "/dev/stdout"], stdout=log, check=True)
    earlier, _, rest = Path("log").read_text().partition("\n")
    assert (earlier, len(json.loads(rest))) == ("earlier", 12)


def test_closed_streams_cost_no_file():
    done = subprocess.run(
        ["sh", "-c", '"$@" <&- >&- 2>&-', "-", *PROGRAM, *DETECT, "--json", "r.json"]
    )
    assert (done.returncode, entries()) == (1, 12)


@pytest.mark.parametrize("name", ["SIGHUP", "SIGTERM"])
def test_a_signal_while_waiting_for_input_saves_the_results_so_far(name):
    line = [*PROGRAM, *DETECT[:-1], "-out", "r.json"]
    with subprocess.Popen(
        line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    ) as process:
        process.stdin.write(b"in/1.png\n")
        printed = b""
        while printed.count(b"Enter Image Path") < 2:
            printed += process.stdout.read(1) or pytest.fail("it ended early")
        process.send_signal(getattr(signal, name))
        assert process.wait(60) == 130
    assert entries() == 1
    assert not list(Path().glob(".nd-*"))

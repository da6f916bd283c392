"""Running `nd` inside the test's process."""

from typing import NamedTuple

from numba_darknet.cli.app import run


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def run_nd(capsys, *arguments):
    status = run([str(argument) for argument in arguments])
    return Outcome(status, *capsys.readouterr())

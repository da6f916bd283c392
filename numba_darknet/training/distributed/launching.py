"""`--gpus 0,1`: starting the same run under mpiexec, with a rank for each GPU."""

import shutil
import subprocess
import sys
import sysconfig
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib.util import find_spec
from typing import IO

from numba_darknet.errors import DarknetError, Place
from numba_darknet.layers.plugins import plugin_files
from numba_darknet.system.interrupts import deferred_interrupts
from numba_darknet.training.distributed.ranks import INSTALL_EXTRA
from numba_darknet.training.options import flag_of

_RUN_ND = "from numba_darknet.cli import main; main()"
_POLL_SECONDS = 0.05


def train_command(ranks: int, paths: Sequence[object], flags: Mapping[str, object]) -> list[str]:
    """`flags` has the names of `train`'s arguments, and a list for one that is repeated."""
    # The extra's launcher lies beside Python, in a folder that need not be on the PATH.
    launcher = shutil.which("mpiexec", path=sysconfig.get_path("scripts")) or shutil.which(
        "mpiexec"
    )
    if launcher is None or find_spec("mpi4py") is None:
        raise Place("--gpus").error("several GPUs need mpi4py and mpiexec.", INSTALL_EXTRA)
    words = [launcher, "-n", str(ranks), sys.executable, "-P", "-c", _RUN_ND, "train"]
    words += [f"--plugin={file}" for file in plugin_files()]
    for name, given in flags.items():
        for value in given if isinstance(given, list) else [given]:
            if value is not None and value is not False:
                words.append(f"{flag_of(name)}{'' if value is True else f'={value}'}")
    return [*words, "--", *(str(path) for path in paths if path is not None)]


def run_to_the_end(command: list[str]) -> int:
    """Returns the exit status. Signals and output pass through this process.

    A launcher kills its ranks when it loses its terminal or its reader, so it must see neither.
    """
    pipe, nothing = subprocess.PIPE, subprocess.DEVNULL
    job = subprocess.Popen(command, stdin=nothing, stdout=pipe, stderr=pipe, start_new_session=True)
    streams = (job.stdout, sys.stdout), (job.stderr, sys.stderr)
    relays = [threading.Thread(target=_relay, args=pair, daemon=True) for pair in streams]
    for relay in relays:
        relay.start()
    try:
        with deferred_interrupts() as signalled:
            while job.poll() is None and not signalled():
                time.sleep(_POLL_SECONDS)
            job.terminate()  # the ranks take it as a request to save and stop
            job.wait()
    finally:
        job.terminate()  # after a second signal; it does nothing to a job that has ended
    for relay in relays:
        relay.join()
    return job.returncode


def check_status(status: int) -> None:
    if status == 130:
        raise KeyboardInterrupt
    if status:
        raise DarknetError(f"The ranks ended with status {status}; they have printed the cause.")


def _relay(source: IO[bytes], target: IO[str]) -> None:
    with source:
        for line in source:
            with suppress(OSError, ValueError):
                print(line.decode(errors="replace"), end="", file=target, flush=True)

"""`--gpus 0,1`: starting the same run under mpiexec, with a rank for each GPU."""

import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import threading
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import NoReturn

from numba_darknet.errors import DarknetError, Place
from numba_darknet.training.ranks import INSTALL_EXTRA

_RUN_ND = "from numba_darknet.cli import main; main()"


def train_command(ranks: int, paths: Sequence[object], flags: Mapping[str, object]) -> list[str]:
    """`flags` has the names of `train`'s arguments, and a list for one that is repeated."""
    # The extra's launcher lies beside Python, in a folder that need not be on the PATH.
    launcher = shutil.which("mpiexec", path=sysconfig.get_path("scripts")) or shutil.which(
        "mpiexec"
    )
    if launcher is None or find_spec("mpi4py") is None:
        raise Place("--gpus").error("several GPUs need mpi4py and mpiexec.", INSTALL_EXTRA)
    words = [launcher, "-n", str(ranks), sys.executable, "-P", "-c", _RUN_ND, "train"]
    for name, given in flags.items():
        for value in given if isinstance(given, list) else [given]:
            if value is not None and value is not False:
                words.append(f"--{name.replace('_', '-')}{'' if value is True else f'={value}'}")
    return [*words, "--", *(str(path) for path in paths if path is not None)]


def become(command: list[str]) -> NoReturn:
    """The launcher takes this process's place, and with it its signals and its exit status."""
    sys.stdout.flush()
    os.execv(command[0], command)


def run_to_the_end(command: list[str]) -> None:
    """Passes signals on. In a session of its own, the launcher gets a Ctrl-C only once."""
    job = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True)
    previous = {}
    if threading.current_thread() is threading.main_thread():
        for number in signal.SIGINT, signal.SIGTERM:
            previous[number] = signal.signal(number, lambda number, _: job.send_signal(number))
    try:
        status = job.wait()
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler or signal.SIG_DFL)
    if status == 130:
        raise KeyboardInterrupt
    if status:
        raise DarknetError(f"The ranks ended with status {status}; they have printed the cause.")

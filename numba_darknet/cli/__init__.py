"""The `nd` command."""

import atexit
import gc
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from numba_darknet.cli.terminal import fill_closed_streams, stop_as_for_ctrl_c

# A start makes over 100,000 objects and hardly any garbage. Python would collect after each 700.
_OBJECTS_BETWEEN_COLLECTIONS = 250_000


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    if arguments is None:
        arguments = sys.argv[1:]
        _spare_this_process(has_peers="bench" in arguments[:1])
        fill_closed_streams()
        stop_as_for_ctrl_c()
    try:
        from numba_darknet.cli.app import run

        sys.exit(run(arguments))
    except KeyboardInterrupt:
        sys.exit(130)


def _spare_this_process(has_peers: bool) -> None:
    """Cuts work that takes a third of a short run. Only a process of our own may be so treated."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # or shutting down would search all of them, several times
    if not has_peers:
        # Nothing here uses NumPy's BLAS, whose threads would spin for a while on every core.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

"""The `nd` command."""

import sys
from collections.abc import Sequence
from typing import NoReturn


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    from numba_darknet.cli.app import run

    sys.exit(run(sys.argv[1:] if arguments is None else arguments))

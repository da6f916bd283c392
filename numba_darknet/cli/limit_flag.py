"""`--limit-scale N`, which every command takes at any place in its line."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from numba_darknet.errors import Place
from numba_darknet.formats.limits import SCALE_FLAG, SCALE_VARIABLE


@contextmanager
def scaled_limits(arguments: Sequence[str]) -> Iterator[list[str]]:
    """Gives the other arguments. The factor goes by the environment, which MPI's ranks inherit."""
    others, before = [], os.environ.get(SCALE_VARIABLE)
    words = iter(arguments)
    try:
        for word in words:
            flag, equals, factor = word.partition("=")
            if flag != SCALE_FLAG:
                others += [word, *words] if word == "--" else [word]
            elif factor := factor if equals else next(words, ""):
                os.environ[SCALE_VARIABLE] = factor
            else:
                raise Place(flag).error("its factor is missing.", f"Write it like {flag} 2.")
        yield others
    finally:
        os.environ.pop(SCALE_VARIABLE, None)
        if before is not None:
            os.environ[SCALE_VARIABLE] = before

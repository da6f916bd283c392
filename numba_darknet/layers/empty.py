"""[empty]: passes its input on."""

from dataclasses import dataclass

from numba_darknet.layers.common.joining import Joining


@dataclass(frozen=True, kw_only=True)
class Empty(Joining):
    pass
